"""Where labels come from: a LabelReader for each format. `choice.py` picks among those that read files."""
