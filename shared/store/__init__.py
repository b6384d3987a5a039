"""PostgreSQL: the truth about every pipeline, job and delivery."""
