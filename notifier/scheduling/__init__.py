"""When each claimed or held delivery starts. These classes take their clock as an argument."""
