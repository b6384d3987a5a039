"""The subscriber that `fanpost listen --pipeline` adds for as long as it runs."""

from __future__ import annotations

import getpass
import re
import secrets
import socket
from contextlib import suppress

from fanpost.client.api import Client, Failure, Record, Refused
from fanpost.listening.pulling import EXIT_TIMEOUT_S, Handle, Puller, SubscriberGone, through_outages
from fanpost.terminal import note

_IDLE_S = 90
# The pipeline's own schedule would leave a developer who has mended the handler waiting for hours.
_RETRY = {"maxAttempts": 60, "initialDelaySeconds": 1, "maxDelaySeconds": 10}
_LONGEST_OWNER_CHARS = 60


class TemporarySubscriber:
    """The server deletes it once nobody pulls, so it does not outlast a process that was killed."""

    def __init__(self, client: Client, pipeline_id: str, settings: Record) -> None:
        self._client, self._pipeline_id = client, pipeline_id
        self._settings = {"pull": True, "expiresAfterIdleSeconds": _IDLE_S, "retry": _RETRY} | settings
        self._id: str | None = None

    def add(self) -> str:
        """Returns its name. Each call takes a new one, since an earlier call's answer may have been lost."""
        body = self._settings | {"name": f"listen-{_owner()}-{secrets.token_hex(3)}"}
        added = self._client.call("POST", f"/pipelines/{self._pipeline_id}/subscribers", body).data
        self._id = added["id"]
        return str(added["name"])

    def pull(self, handle: Handle, handler_timeout_s: float) -> None:
        """Ends only by an exception."""
        while self._id:
            puller = Puller(self._client, self._id, handler_timeout_s)
            with suppress(SubscriberGone):
                puller.run(handle)
            self._id = None
            note("The temporary subscriber is gone: it was deleted, or nobody pulled while this process was asleep.")
            name = through_outages(self.add)
            command = f"fanpost backfill {self._id} --since {puller.delivered_until.isoformat(timespec='milliseconds')}"
            note(f"Added {name} with the same secret. For the webhooks that it missed, run: {command}")

    def delete(self) -> None:
        if not self._id:
            return
        try:
            self._client.with_timeout(EXIT_TIMEOUT_S).call("DELETE", f"/subscribers/{self._id}")
        except Failure as failure:
            if not (isinstance(failure, Refused) and failure.status == 404):
                note(f"The temporary subscriber could not be deleted. It expires after {_IDLE_S} s without a pull.")


def _owner() -> str:
    try:
        user = getpass.getuser()
    except (OSError, KeyError):  # A container's user may have no name.
        user = "user"
    return re.sub(r"[^\w@.-]", "", f"{user}@{socket.gethostname().partition('.')[0]}")[:_LONGEST_OWNER_CHARS]
