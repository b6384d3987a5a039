"""What a pipeline does to a webhook. The splitter and the dry run both call `process`."""
