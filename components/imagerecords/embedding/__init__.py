"""What a pretrained backbone sees in the images. It needs the extra `pretrained`."""
