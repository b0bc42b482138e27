"""`ImageExampleGen`: its component, driver and executor."""
