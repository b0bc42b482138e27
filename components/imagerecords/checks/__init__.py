"""What is wrong with a set of images, by itself or compared with a baseline. It needs no TFX."""
