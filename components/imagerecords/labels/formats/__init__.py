"""The files of labelling tools, each format in a file of its own. `choice.FORMATS` lists them."""
