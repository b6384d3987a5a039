"""The defaults and limits of the API. They stand apart from the models, so the CLI needs no pydantic."""

DEFAULT_PAGE = 50
LARGEST_PAGE = 1000
DEFAULT_OVERVIEW_MINUTES = 60
MOST_OVERVIEW_MINUTES = 1440
MOST_COUNTED = 100_000
"""A backlog, and the jobs of a bulk call, are counted no further."""
