"""What a verb did to a slice of jobs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from shared.broker.messages import OutgoingMessage


class Effect(NamedTuple):
    jobs: int
    """How many it acted on."""
    note: str | None = None
    """Why it left something out."""
    unfinished_id: str | None = None
    """The first job that the next slice must take up again."""
    messages: Sequence[OutgoingMessage] = ()
    """For the jobs whose actions run again. The caller publishes them after the commit."""
