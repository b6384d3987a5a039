"""A search of jobs. The API searches for about a second in one call, so a page may be short or empty."""

from __future__ import annotations

from typing import Any

from fanpost.client.api import Client, Record, Response
from fanpost.terminal import counted, local_time, progress
from shared.body.values import dump
from shared.bounds import LARGEST_PAGE
from shared.ids import created_at


class JobSearch:
    def __init__(self, client: Client, limit: int, offset: int = 0, cursor: str | None = None, **filters: Any) -> None:
        self._client, self._filters, self._limit, self._offset = client, filters, limit, offset
        self._found: dict[str, Record] = {}
        self._cursor = cursor
        self.has_begun = False

    def run(self) -> None:
        """Follows the cursor until it has enough jobs, or there are no more."""
        wanted = self._offset + self._limit
        with progress("Searching", or_lines=True) as report:
            while True:
                # Every call has the same limit, since that decides which jobs the API puts on the first page.
                page = self._client.get("/jobs", **self._filters, limit=min(wanted, LARGEST_PAGE), cursor=self._cursor)
                taken = page.data[: wanted - len(self._found)]
                self._found |= {each["id"]: each for each in taken}
                is_cut = len(taken) < len(page.data)
                self._cursor = taken[-1]["id"] if is_cut else page.fields["pagination"]["nextCursor"]
                self.has_begun = True
                if not self._cursor or len(self._found) >= wanted:
                    return
                reached = local_time(created_at(self._cursor).isoformat())
                report(f"Searched back to {reached}, and found {counted(len(self._found), 'job')}. Ctrl-C stops.")

    def result(self) -> Response:
        """Returns what it has found so far, in the form of one page."""
        pagination = {
            "limit": self._limit,
            "offset": self._offset,
            "total": None if self._cursor else len(self._found),
            "hasMore": bool(self._cursor),
            "nextCursor": self._cursor,
        }
        jobs = list(self._found.values())[self._offset :]
        return Response(200, dump({"success": True, "data": jobs, "pagination": pagination}).encode())
