"""Follows jobs by polling: each new one, and each change of status until it is finished."""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from fanpost.client.api import Client, Record, Response, ServerUnavailable
from fanpost.terminal import note, progress
from shared.enums import OPEN_JOB_STATUSES

_POLL_INTERVAL_S = 0.25
# A job is dated before it is committed, so it may appear behind newer ones. Each poll looks back a little, and now
# and then a sweep looks back as far as the slowest commit.
_USUAL_LAG = timedelta(seconds=1)
_LONGEST_LAG = timedelta(seconds=30)
_SWEEP_INTERVAL = timedelta(seconds=10)
_MILLISECOND = timedelta(milliseconds=1)


class JobPoller:
    def __init__(self, client: Client, pipeline_id: str | None, since: datetime) -> None:
        self._client, self._pipeline_id = client, pipeline_id
        self._start = self._polled_at = self._swept_at = since
        self._known: dict[str, Record] = {}

    def changes(self) -> Iterator[Record]:
        """Yields each new or changed job. After an outage of the server, it yields those that it missed."""
        reachable = True
        while True:
            try:
                yield from self._poll()
                reachable = True
            except ServerUnavailable as error:
                if reachable:
                    note(f"{error.message} Still trying.")
                reachable = False
            time.sleep(_POLL_INTERVAL_S)

    def _poll(self) -> Iterator[Record]:
        now = self._client.now()
        sweep = now - self._swept_at > _SWEEP_INTERVAL
        since = max(self._start, self._swept_at - _LONGEST_LAG if sweep else self._polled_at - _USUAL_LAG)
        jobs = self._jobs(since) | self._older_changes(since)
        for id_, job in sorted(jobs.items()):
            if id_ not in self._known or _progress(self._known[id_]) != _progress(job):
                self._known[id_] = job
                yield job
        self._polled_at = now
        if sweep:
            self._swept_at, horizon = now, now - _LONGEST_LAG - _USUAL_LAG
            self._known = {
                id_: job
                for id_, job in self._known.items()
                if job["status"] in OPEN_JOB_STATUSES or _dated(job) > horizon
            }

    def _older_changes(self, before: datetime) -> dict[str, Record]:
        """Returns older jobs that may have changed. Listing the open ones costs less than listing all of them."""
        changed: dict[str, Record] = {}
        for status in OPEN_JOB_STATUSES:
            waiting = {id_: _dated(job) for id_, job in self._known.items() if job["status"] == status}
            if not (older := {id_: moment for id_, moment in waiting.items() if moment < before}):
                continue
            unmoved = self._jobs(min(older.values()), before + _MILLISECOND, status)
            # A job that kept its status may have been repeated.
            changed |= {id_: unmoved[id_] for id_ in older.keys() & unmoved.keys()}
            if moved := older.keys() - unmoved.keys():
                found = self._jobs(older[min(moved)], older[max(moved)] + _MILLISECOND)
                changed |= {id_: found[id_] for id_ in moved & found.keys()}
                for expired in moved - found.keys():
                    del self._known[expired]
        return changed

    def _jobs(self, since: datetime, until: datetime | None = None, status: str | None = None) -> dict[str, Record]:
        times = {"since": since.isoformat(), "until": until and until.isoformat()}
        listed = self._client.everything("/jobs", pipelineId=self._pipeline_id, status=status, **times)
        return {job["id"]: job for job in listed}


def _progress(job: Record) -> tuple[str, int]:
    return job["status"], job["repeatCount"]


def _dated(job: Record) -> datetime:
    return datetime.fromisoformat(job["createdAt"])


def await_job(client: Client, job_id: str, timeout_s: float) -> Response:
    """Returns the job once it is finished, or as it stands when the time is up."""
    deadline = time.monotonic() + timeout_s
    with progress("Waiting for the job") as relabel:
        while True:
            response = client.get(f"/jobs/{job_id}")
            if response.data["status"] not in OPEN_JOB_STATUSES or time.monotonic() >= deadline:
                return response
            reasons = (each["waiting"]["message"] for each in response.data["subscribers"] if each["waiting"])
            relabel(next(reasons, f"The job is {response.data['status']}."))
            time.sleep(_POLL_INTERVAL_S)
