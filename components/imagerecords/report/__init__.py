"""The templates of every HTML page, the data report, and the review table."""
