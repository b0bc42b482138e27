"""The formats of label files, each in a file of its own. `registry` lists them."""
