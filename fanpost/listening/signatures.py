"""Checks a delivery's signature as its subscriber would."""

from __future__ import annotations

import hmac
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from fanpost.client.api import Client, Failure
from shared.ids import is_id
from shared.model.urls import request_url
from shared.signatures import DEFAULT_TOLERANCE_S, signature_header, signing_key, wire_bytes

_MOST_SUBSCRIBERS_TRIED = 20


class Verdict(NamedTuple):
    signature: Literal["valid", "invalid", "stale", "unsigned", "unchecked"]
    cause: str | None = None


class SignatureChecker:
    """Uses the keys that it is given. With a client, it asks for those of the subscribers that a job goes to."""

    def __init__(self, keys: Sequence[bytes], client: Client | None) -> None:
        self._keys, self._client = list(keys), client

    def check(self, target: str, headers: Mapping[str, str], body: bytes) -> Verdict:
        job_id, timestamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
        if not (offers := headers.get("webhook-signature", "").split()):
            return Verdict("unsigned")
        if not self._keys and not self._client:
            return Verdict("unchecked", "pass --secret")
        if not (job_id + timestamp).isascii() or not timestamp.isdecimal():
            return Verdict("invalid", "webhook-id or webhook-timestamp is malformed")

        def signed_by(key: bytes) -> bool:
            expected = signature_header([key], job_id, timestamp, body).encode()
            return any(hmac.compare_digest(expected, wire_bytes(offer)) for offer in offers)

        if not any(map(signed_by, self._keys)):
            try:
                key = next(filter(signed_by, self._subscribers_keys(job_id, headers.get("host"), target)), None)
            except Failure as failure:
                return Verdict("unchecked", failure.message)
            if key is None:
                return Verdict("invalid", "no known secret signed this body")
            self._keys.append(key)
        if abs(time.time() - float(timestamp)) > DEFAULT_TOLERANCE_S:
            return Verdict("stale", f"webhook-timestamp is more than {DEFAULT_TOLERANCE_S} s from now")
        return Verdict("valid")

    def _subscribers_keys(self, job_id: str, host: str | None, target: str) -> Iterator[bytes]:
        if not self._client or not is_id(job_id):
            return
        self._client.require("admin", "Without --secret, the check")
        job = self._client.get(f"/jobs/{job_id}").data
        recipients = {each["subscriberId"] for each in job["subscribers"]}
        # A job has only display URLs, which can be equal for many subscribers. The pipeline has the whole ones.
        subscribers = self._client.get(f"/pipelines/{job['pipelineId']}").data["subscribers"]
        urls = {
            each["id"]: request_url(each["url"]) for each in subscribers if each["id"] in recipients and each["url"]
        }
        # Each secret that is read gets an entry in the audit log, so the likeliest is read first. The request's path
        # and host rule out no subscriber, because a tunnel may have changed them.
        likeliest = sorted(
            urls, key=lambda id_: (urls[id_].raw_path_qs != target, urls[id_].host_port_subcomponent != host)
        )
        for id_ in likeliest[:_MOST_SUBSCRIBERS_TRIED]:
            yield signing_key(self._client.get(f"/subscribers/{id_}/secret").data["secret"])
