"""Follows a request to a source URL from its token to its answer."""

from __future__ import annotations

import time
from hashlib import blake2b
from typing import Literal

from aiohttp import web

from ingest.bodies import SMALL_BYTES, Upload
from ingest.errors import Refusal
from ingest.providers import Answer, Incoming
from ingest.providers.preset import ID_HEADERS, first_value
from ingest.receiving.acceptance import Acceptance
from ingest.receiving.entrances import Entrance, Entrances
from ingest.receiving.metadata import storable
from ingest.services import Services
from shared.actions.process import conceal
from shared.body.reading import JSON, Body
from shared.ids import new_id
from shared.model.base import Model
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
        delivery_id, event_type = preset.identify(headers, body.data)
        repeat_key = _repeat_key(entrance.pipeline_id, delivery_id or headers.get("idempotency-key"))
        if entrance.masks and preset.reads_body:
            delivery_id, event_type = preset.identify(headers, await self._masked(entrance, body))
        elif entrance.reads_body:
            await self._bodies.read(body)
        delivery_id = delivery_id or first_value(headers, ("idempotency-key", *ID_HEADERS))
        job = NewJob(
            new_id(),
            entrance.pipeline_id,
            entrance.version,
            repeat_key,
            event_type,
            delivery_id and storable(delivery_id[:_MAX_DELIVERY_ID_CHARS]),
            body.content_type,
            *entrance.metadata.describe(headers.items(), incoming.query.items(), event_type),
            body.data,
        )
        if not (job_id := await self._acceptance.accept(job)):
            return None
        if isinstance(answer := preset.success(job_id, incoming), Answer):
            return answer
        return Answer(answer, JSON, (_RECEIPT if job_id == job.id else _REPEAT_RECEIPT) % job_id.encode())

    async def _masked(self, entrance: Entrance, body: Body) -> bytes:
        """The id and event type that a job shows must not give away a masked field."""
        text = (await self._bodies.read(body)).text
        if len(text) <= SMALL_BYTES:
            concealed = conceal(entrance.masks, text)
        else:
            concealed = await self._bodies.aside(lambda: conceal(entrance.masks, text))
        return body.data if concealed == text else Body.of_json(concealed).data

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
