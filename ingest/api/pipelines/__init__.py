"""The calls that read and change pipelines and their subscribers."""
