"""Handles a request to a source URL: finds the pipeline, verifies the request, stores the job and replies."""

from __future__ import annotations

import time
from functools import partial
from hashlib import blake2b

from aiohttp import web

from ingest.bodies import SMALL_BYTES, Upload
from ingest.errors import RequestError, database_unavailable
from ingest.receiving.acceptance import Acceptance
from ingest.receiving.answers import PROBE_REPLY
from ingest.receiving.held_requests import HeldRequests, Wait
from ingest.receiving.known_tokens import KnownTokens
from ingest.receiving.label_expressions import LabelEvaluation
from ingest.receiving.labelling import evaluate_labels
from ingest.receiving.metadata import storable
from ingest.receiving.methods import answer_unless_webhook, query_as_body
from ingest.receiving.repeats import Repeats
from ingest.receiving.source_cache import SourceCache, SourceConfig
from ingest.receiving.spans import accept_in_span
from ingest.services import Services
from shared.body.reading import Body
from shared.enums import RejectionKind
from shared.ids import is_id, new_id
from shared.model.headers import ALERT_HEADER
from shared.model.job import MAX_EVENT_ID_CHARS
from shared.providers import Incoming, PresetError, Reply
from shared.signatures import wire_bytes
from shared.store.database import DatabaseUnavailable
from shared.store.history.payloads import is_alert_job
from shared.store.receiving.pending_jobs import NewJob


class Receiver:
    def __init__(self, services: Services) -> None:
        self._bodies, self._rejections = services.bodies, services.rejections
        self._verifier, self._sandbox = services.verifier, services.sandbox
        self._base_url = services.settings.base_url
        self._tracer = services.replica.tracer
        self._database, self._outcomes = services.replica.hot_pool, services.replica.outcomes
        self.held, self.known_tokens = HeldRequests(), KnownTokens(services.replica.admin_pool)
        self._sources = SourceCache(self._database, self.held, lambda: services.authenticator.is_open)
        self._acceptance = Acceptance(services.replica, self.held)
        self._repeats = Repeats(services.replica, services.sandbox, self.held)

    async def receive(self, request: web.Request) -> web.Response:
        token = request.match_info["token"]
        source = self._sources.cached.get(token)
        with self._bodies.upload(request) as upload:
            try:
                # An unknown token's body is not read, so that it takes no memory. A known token's is read before any
                # lookup, because it is gone once its sender has hung up.
                if source or token in self.known_tokens or (source := await self._sources.current(Wait(token))):
                    sent = await upload.receive()
                    if response := await self._answer(source, request, sent, upload):
                        return response
            except RequestError as error:
                return self._refuse(source, request, error)
            except DatabaseUnavailable:
                return self._refuse(source, request, database_unavailable())
        self.known_tokens.forget(token)
        return self._refuse(None, request, RequestError(404, "unknown_token", "No pipeline has this source token."))

    async def _answer(
        self, source: SourceConfig | None, request: web.Request, sent: bytes, upload: Upload
    ) -> web.Response | None:
        """Returns None if no pipeline has the token."""
        wait, now_s = Wait(request.match_info["token"], is_likely_webhook=True), time.time()
        source = source or await self._sources.current(wait)
        while source:
            wait.is_likely_webhook, wait.timeout_s = True, source.preset.answer_timeout_s
            url, body = self._base_url + request.raw_path, b"" if request.method == "GET" else sent
            incoming = Incoming(request.method, url, request.headers, request.query, body, now_s)
            outcome = await self._try(source, incoming, request.match_info["rest"], upload, wait)
            if isinstance(outcome, web.Response):
                return outcome
            if outcome:  # It is unlikely to make a job, so it must not use up the places or memory of those that will.
                wait.is_likely_webhook = False
                wait.timeout_s = wait.timeout_s if upload.held_bytes <= SMALL_BYTES else 0
            # Only storing a job checks the version of the cached settings, so any other outcome checks it here.
            checked, source = source, await self._sources.current(wait)
            if source is checked and outcome:
                return self._without_job(source, request, outcome)
        return None

    async def _try(
        self, source: SourceConfig, incoming: Incoming, rest_of_path: str, upload: Upload, wait: Wait
    ) -> web.Response | Reply | RequestError | None:
        """Returns the response if a job was stored, or else why not, or None if the pipeline has changed."""
        if source.error:  # Its signature cannot be checked. A sender that retries may find the pipeline repaired.
            return RequestError(503, "settings_unreadable", source.error)
        try:
            reply = answer_unless_webhook(source, incoming, rest_of_path)
            if reply := reply or await self._check(source, incoming, upload):
                return reply
            reply = await self._accept(source, incoming, wait)
        except RequestError as error:
            return error
        except PresetError as error:
            refusal = RequestError(error.status, error.code, error.message)
            refusal.headers.update(error.headers)
            return refusal
        return reply and _response(reply)

    async def _check(self, source: SourceConfig, incoming: Incoming, upload: Upload) -> Reply | None:
        """Verifies the request and inflates its body. Returns the reply to a handshake."""
        if not source.checks_signatures:
            incoming.body = await upload.inflate(incoming.body)
            return None
        preset = source.preset
        try:
            await self._verifier.verify(source.pipeline_id, preset, incoming)
        except PresetError as error:
            if error.code != "signature_mismatch" or not incoming.is_compressed:
                raise
            incoming.body = await upload.inflate(incoming.body)  # Senders sign before compressing, or after.
            await self._verifier.verify(source.pipeline_id, preset, incoming)
        else:
            incoming.body = await upload.inflate(incoming.body)
        return preset.handshake(incoming)

    async def _accept(self, source: SourceConfig, incoming: Incoming, wait: Wait) -> Reply | None:
        """Returns None if the pipeline has changed."""
        headers, labeller = incoming.headers, source.labeller
        content_type = storable(headers.get("content-type", "")) or None
        raw_query = incoming.url.partition("?")[2]
        body = query_as_body(raw_query, source.token) if incoming.method == "GET" else Body(incoming.body, content_type)
        text = (
            (await self._bodies.read(body, source.chain.read)).text
            if source.reads_body or labeller.reads_text
            else "null"
        )
        label = partial(labeller.labels, headers, incoming.query.items(), body.data, text)
        labels = label() if len(body.data) <= SMALL_BYTES else await self._bodies.in_thread(label)
        if isinstance(labels, LabelEvaluation):
            labels = await evaluate_labels(labels, self._sandbox, source.pipeline_id)
        event_id, event_type, repeat_id = labels
        is_alert = ALERT_HEADER in headers and await self._is_own_alert(headers.get("webhook-id", ""), wait)
        forwarded, context = source.metadata.describe(
            headers.items(), incoming.query.items(), event_type, raw_query=raw_query, is_alert=is_alert
        )
        job = NewJob(
            id=wait.unconfirmed_job_id or new_id(),
            pipeline_id=source.pipeline_id,
            pipeline_version=source.version,
            idempotency_key=_idempotency_key(source.pipeline_id, repeat_id or headers.get("idempotency-key")),
            event_type=event_type,
            provider_event_id=event_id and storable(event_id[:MAX_EVENT_ID_CHARS]),
            content_type=body.content_type,
            forwarded_headers=forwarded,
            context=context,
            body=body.data,
            withheld=source.chain.masks_moved_values,
        )
        if self._tracer:
            job_id = await accept_in_span(self._tracer, partial(self._acceptance.accept, wait), job, incoming)
        else:
            job_id = await self._acceptance.accept(wait, job)
        if not job_id:
            return None
        if source.checks_signatures:
            self._outcomes.note("signatures", source.pipeline_id)
        if job_id != job.id:
            await self._repeats.note(wait, job_id)
        return source.answers.accepted(job_id, incoming, is_repeat=job_id != job.id)

    async def _is_own_alert(self, webhook_id: str, wait: Wait) -> bool:
        """Any sender can set the alert header. Only one of our own deliveries also knows the id of an alert's job."""
        return is_id(webhook_id) and await self.held.outlast(wait, partial(is_alert_job, self._database, webhook_id))

    def _without_job(self, source: SourceConfig, request: web.Request, outcome: Reply | RequestError) -> web.Response:
        if isinstance(outcome, RequestError):
            return self._refuse(source, request, outcome)
        kind: RejectionKind = "probe" if outcome is PROBE_REPLY else "handshake"
        self._rejections.note_answered(source.pipeline_id, request, kind, outcome.status)
        return _response(outcome)

    def _refuse(self, source: SourceConfig | None, request: web.Request, error: RequestError) -> web.Response:
        if not source:
            self._rejections.note_by_token(request.match_info["token"], request.headers, request.remote, error)
        else:
            self._rejections.note(source.pipeline_id, request, error)
            if error.status == 401:
                self._outcomes.note("signatures", source.pipeline_id, error.message)
        return error.with_traceback(None).response()  # The traceback would keep the body alive in a cycle.


def _idempotency_key(pipeline_id: str, key: str | None) -> str | None:
    if not key:
        return None
    return blake2b(wire_bytes(f"{pipeline_id} {key}"), digest_size=16).hexdigest()


def _response(reply: Reply) -> web.Response:
    headers = (("Content-Type", reply.content_type), *reply.headers)
    return web.Response(status=reply.status, body=reply.body, headers=headers)
