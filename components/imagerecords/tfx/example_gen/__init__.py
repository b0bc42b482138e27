"""`ImageExampleGen`: its component, spec, driver and executor."""
