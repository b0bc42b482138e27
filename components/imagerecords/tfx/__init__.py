"""The TFX components. components/README.md lists each, with its inputs and outputs."""
