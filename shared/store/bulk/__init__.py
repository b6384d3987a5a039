"""Operations, and what they do to each slice of jobs."""
