"""Follows a request to a source URL from its token to its answer."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from functools import partial
from hashlib import blake2b
from typing import Literal

from aiohttp import web

from ingest.bodies import SMALL_BYTES, Upload
from ingest.errors import Refusal
from ingest.providers import Answer, Incoming
from ingest.providers.preset import first_value
from ingest.receiving.acceptance import Acceptance
from ingest.receiving.entrances import Entrance, Entrances
from ingest.receiving.metadata import FALLBACK_ID_HEADERS, storable
from ingest.receiving.repeats import Repeats
from ingest.services import Services
from shared.actions.masked_values import conceal
from shared.body.reading import JSON, Body, Reading
from shared.ids import new_id
from shared.model.base import Model
from shared.model.headers import ALERT_HEADER
from shared.model.job import ID_PATTERN
from shared.store.jobs import NewJob

_MAX_DELIVERY_ID_CHARS = 255


class Receipt(Model):
    success: Literal[True] = True
    status: Literal["accepted"] = "accepted"
    message: str = "Webhook received and queued"
    job_id: str
    duplicate: bool = False
    """Present if the webhook repeats an earlier one, whose job this is."""


_RECEIPT = Receipt(job_id="%b").model_dump_json(exclude={"duplicate"}).encode()
_REPEAT_RECEIPT = Receipt(job_id="%b", duplicate=True).model_dump_json().encode()
_PROBE_ANSWER = Answer(200, JSON, b'{"success":true,"status":"ready","message":"POST webhooks to this URL"}')


class Receiver:
    def __init__(self, services: Services) -> None:
        self._bodies, self._rejections, self._base_url = (
            services.bodies,
            services.rejections,
            services.settings.base_url,
        )
        self._entrances = Entrances(services.replica.batches)
        self._acceptance = Acceptance(services.replica)
        self._repeats = Repeats(services.replica, services.sandbox)
        self._database = services.replica.batches

    async def receive(self, request: web.Request) -> web.Response:
        token = request.match_info["token"]
        entrance = self._entrances.cached.get(token) or await self._entrances.current(token)
        outcome: Answer | Refusal | None = None
        with self._bodies.upload(request) as upload:
            try:
                sent = await upload.receive() if entrance else b""
            except Refusal as refusal:
                return self._refuse(entrance, request, refusal)
            while entrance:
                url = self._base_url + request.raw_path
                incoming = Incoming(request.method, url, request.headers, request.query, sent, time.time())
                try:
                    if not (outcome := await self._check(entrance, incoming, upload)) and (
                        answer := await self._accept(entrance, incoming)
                    ):
                        return _response(answer)
                except Refusal as refusal:
                    outcome = refusal
                # No job was stored, so nothing has confirmed the settings that this outcome rests on.
                checked, entrance = entrance, await self._entrances.current(token)
                if entrance is checked and outcome:
                    return (
                        _response(outcome) if isinstance(outcome, Answer) else self._refuse(entrance, request, outcome)
                    )
        return self._refuse(None, request, Refusal(404, "unknown_token", "No pipeline has this source token."))

    async def _check(self, entrance: Entrance, incoming: Incoming, upload: Upload) -> Answer | None:
        """Verifies the request and inflates its body. Answers a request that is not a webhook."""
        preset = entrance.preset
        if incoming.method in ("GET", "HEAD"):
            return preset.handshake(incoming) or _PROBE_ANSWER
        try:
            preset.verify(incoming)
        except Refusal as refusal:
            if refusal.code != "signature_mismatch" or "content-encoding" not in incoming.headers:
                raise
            incoming.body = await upload.inflate(incoming.body)  # Senders sign before compressing, or after.
            preset.verify(incoming)
        else:
            incoming.body = await upload.inflate(incoming.body)
        return preset.handshake(incoming)

    async def _accept(self, entrance: Entrance, incoming: Incoming) -> Answer | None:
        """None if the pipeline has changed."""
        preset, headers = entrance.preset, incoming.headers
        body = Body(incoming.body, storable(headers.get("content-type", "")) or None)
        reading = await self._bodies.read(body, entrance.chain.read) if entrance.reads_body else None
        labelled, data = (
            (headers, body.data) if not entrance.masks_labels else await self._masked(entrance, incoming, reading)
        )
        delivery_id, event_type = preset.identify(labelled, data)
        repeat_id = (
            preset.repeat_id(headers, body.data) if entrance.masks_labels or preset.repeats_by_body else delivery_id
        )
        repeat_key = _repeat_key(entrance.pipeline_id, repeat_id or headers.get("idempotency-key"))
        delivery_id = delivery_id or first_value(labelled, FALLBACK_ID_HEADERS)
        is_alert = ALERT_HEADER in headers and await self._is_own_alert(headers.get("webhook-id", ""))
        job = NewJob(
            new_id(),
            entrance.pipeline_id,
            entrance.version,
            repeat_key,
            event_type,
            delivery_id and storable(delivery_id[:_MAX_DELIVERY_ID_CHARS]),
            body.content_type,
            *entrance.metadata.describe(headers.items(), incoming.query.items(), event_type, is_alert=is_alert),
            body.data,
            entrance.chain.masks_moved_values,
        )
        if not (job_id := await self._acceptance.accept(job)):
            return None
        if job_id != job.id:
            await self._repeats.note(job_id)
        if isinstance(answer := preset.success(job_id, incoming), Answer):
            return answer
        return Answer(answer, JSON, (_RECEIPT if job_id == job.id else _REPEAT_RECEIPT) % job_id.encode())

    async def _masked(
        self, entrance: Entrance, incoming: Incoming, reading: Reading | None
    ) -> tuple[Mapping[str, str], bytes]:
        """Returns the headers and body as masked, since the labels that a job shows must not give a value away."""
        assert reading
        headers = entrance.metadata.masked(
            "headers", [(name.lower(), value) for name, value in incoming.headers.items()]
        )
        work = partial(conceal, entrance.chain.masks, reading.text)
        concealed = work() if len(reading.text) <= SMALL_BYTES else await self._bodies.aside(work)
        return headers, incoming.body if concealed == reading.text else Body.of_json(concealed).data

    async def _is_own_alert(self, webhook_id: str) -> bool:
        """Any sender can set the alert header. Only one of our own deliveries also knows the id of an alert's job."""
        return bool(
            re.fullmatch(ID_PATTERN, webhook_id) and (await self._database.fetch("is_alert_job", webhook_id))[0][0]
        )

    def _refuse(self, entrance: Entrance | None, request: web.Request, refusal: Refusal) -> web.Response:
        self._rejections.note(entrance.pipeline_id if entrance else None, request, refusal)
        return refusal.with_traceback(None).response()  # The traceback would keep the body alive in a cycle.


def _repeat_key(pipeline_id: str, key: str | None) -> str | None:
    if not key:
        return None
    return blake2b(f"{pipeline_id} {key}".encode(errors="surrogateescape"), digest_size=16).hexdigest()


def _response(answer: Answer) -> web.Response:
    headers = (("Content-Type", answer.content_type), *answer.headers)
    return web.Response(status=answer.status, body=answer.body, headers=headers)
