"""The calls that give figures: the overview, activity and metrics."""
