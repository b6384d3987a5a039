"""Starts and follows a bulk operation. The server carries it out, so it outlives the command."""

from __future__ import annotations

import time
from uuid import uuid4

from fanpost.client.api import Client, Failure, Record, Response, ServerUnavailable
from fanpost.terminal import note, progress
from fanpost.views.operations import how_far, noun_of

_POLL_INTERVAL_S = 0.5
_RETRY_DELAYS_S = (0.2, 1, 3)
_MAY_HAVE_STARTED = "It may have started: `fanpost operations list` shows that."


def start(client: Client, path: str, body: Record) -> Response:
    """Repeats a call that got no answer. All tries have one Idempotency-Key, so nothing is sent twice."""
    key, delays_s = str(uuid4()), iter(_RETRY_DELAYS_S)
    try:
        with progress("Starting"):
            while True:
                try:
                    return client.call("POST", path, body, idempotency_key=key)
                except ServerUnavailable as error:
                    if (delay_s := next(delays_s, None)) is None:
                        raise Failure(f"{error.message} {_MAY_HAVE_STARTED}") from None
                    time.sleep(delay_s)
    except KeyboardInterrupt:
        note(_MAY_HAVE_STARTED)
        raise


def follow(client: Client, id_: str, stop_caveat: str = "") -> Response:
    """Returns the operation once it has ended. A completed one is followed until its deliveries have been tried."""
    try:
        with progress("Following the operation", or_lines=True) as report:
            while True:
                try:
                    response = client.get(f"/operations/{id_}")
                except ServerUnavailable as error:
                    report(f"{error.message} Still following.")
                else:
                    if not is_under_way(response.data):
                        return response
                    report(f"{noun_of(response.data).capitalize()}: {how_far(response.data)}.")
                time.sleep(_POLL_INTERVAL_S)
    except KeyboardInterrupt:
        note_how_to_reach(id_, stop_caveat)
        raise


def status_of(client: Client, id_: str) -> Record:
    """Returns the operation. If the server cannot tell, it counts as running, so that its id is still printed."""
    try:
        return dict(client.get(f"/operations/{id_}").data)
    except ServerUnavailable:
        return {"id": id_, "status": "running"}


def is_under_way(operation: Record) -> bool:
    return operation["status"] == "running" or (operation["status"] == "completed" and bool(operation["waiting"]))


def require_completed(operation: Record) -> None:
    if operation["status"] != "completed":
        ending = "was stopped" if operation["status"] == "stopped" else "failed (the splitter's log says why)"
        raise Failure(f"The {noun_of(operation)} {ending} after {how_far(operation)}.")


def note_how_to_reach(id_: str, stop_caveat: str = "") -> None:
    note(f"It goes on in the server. Follow it with `fanpost operations show {id_} --wait`.")
    note(f"Stop it with `fanpost operations stop {id_}`.{stop_caveat}")
