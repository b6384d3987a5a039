"""The things that users configure and read, defined once for the API, OpenAPI and the CLI."""
