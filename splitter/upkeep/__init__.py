"""The splitter's background loops, one to a file."""
