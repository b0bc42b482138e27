"""Zip and tar archives, read as the folders that they would unpack to."""
