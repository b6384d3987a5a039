"""Runs each job's actions and fans it out. Also recovers lost work, expands replays and expires history."""
