"""Runs each job's actions and fans it out. `upkeep/` has its background loops, such as recovery and retention."""
