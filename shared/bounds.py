"""The defaults and limits of query parameters. They stand apart from the models, so the CLI needs no pydantic."""

DEFAULT_PAGE = 50
LARGEST_PAGE = 1000
DEFAULT_OVERVIEW_MINUTES = 60
MOST_OVERVIEW_MINUTES = 1440
