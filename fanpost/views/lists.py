"""A page of a list, with the option that leads to the next."""

from __future__ import annotations

from collections.abc import Sequence

from fanpost.client.api import Response
from fanpost.terminal import note, table


def listing(response: Response, columns: tuple[str, ...], rows: Sequence[Sequence[object]], empty: str) -> None:
    if rows:
        table(columns, rows)
    else:
        note(empty)
    note_next_page(response)


def note_next_page(response: Response) -> None:
    if (page := response.fields["pagination"])["hasMore"]:
        offset = page["offset"] + len(response.data)
        following = f"--cursor {page['nextCursor']}" if page["nextCursor"] else f"--offset {offset}"
        note(f"There are more: add {following}.")
