"""How ingest says no."""

from __future__ import annotations


class Refusal(Exception):
    """A request that we will not serve. The message names the cause, and never quotes a secret or a body."""

    def __init__(self, status: int, code: str, message: str, details: list[dict[str, str]] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.details = status, code, message, details or []
