"""The readers of boxes and masks, with a file for each tool."""
