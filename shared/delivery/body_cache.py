"""Loads the bodies that go out. A job's deliveries share one, and a large one is in memory only while it is sent."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Hashable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from shared.actions.action_history import ActionHistory
from shared.actions.delivery_body import DeliverySource
from shared.actions.late_masks import LateMasks
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.actions.subscriber_actions import body_to_send
from shared.body.reading import Body
from shared.delivery.bodies import BodyGone, NotSendable, OutgoingBody
from shared.store.database import Executor
from shared.store.delivering.deliveries import DeliveryRef
from shared.store.delivering.subscriber_results import get_subscriber_body, load_subscriber_results
from shared.store.history.payloads import OutgoingRow, get_stored_bodies, load_outgoing_bodies

SMALL_BYTES = 2**15
"""A body up to this size is loaded with its claim."""
_UNCOUNTED_BYTES = 2**20
_BUDGET_BYTES = 256 * 2**20
_FETCHES_AT_ONCE = 3
"""The pool's other connections stay free for claims and the attempt log."""


class _SharedBody:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.body: OutgoingBody | None = None
        self.users = 0


class BodyCache:
    def __init__(self, db: Executor, sandbox: Sandbox) -> None:
        self._db, self._sandbox = db, sandbox
        self._in_use: WeakValueDictionary[str, OutgoingBody] = WeakValueDictionary()
        self._shared: dict[Hashable, _SharedBody] = {}
        self._reserved_bytes = 0
        self._freed = asyncio.Event()
        self._fetching = asyncio.Semaphore(_FETCHES_AT_ONCE)

    def lacking(self, job_ids: Iterable[str]) -> set[str]:
        return {job_id for job_id in set(job_ids) if job_id not in self._in_use}

    async def load(self, job_ids: Collection[str], fetched: Iterable[OutgoingRow] = ()) -> dict[str, OutgoingBody]:
        """`fetched` has the rows that the caller has read already. Erased jobs are left out."""
        bodies = {row.job_id: self._keep(row) for row in fetched}
        bodies |= {id_: body for id_ in job_ids if id_ not in bodies and (body := self._in_use.get(id_))}
        if missing := [job_id for job_id in job_ids if job_id not in bodies]:
            rows = await load_outgoing_bodies(self._db, missing, SMALL_BYTES)
            bodies |= {row.job_id: self._keep(row) for row in rows}
        return bodies

    async def for_subscribers(
        self, bodies: Mapping[str, OutgoingBody], histories: Mapping[DeliveryRef, ActionHistory]
    ) -> dict[DeliveryRef, OutgoingBody]:
        """Takes the jobs' bodies, and the history of each delivery's subscriber. Erased jobs are left out."""
        refs = {(ref.job_id, ref.subscriber_id): ref for ref in histories}
        rows = await load_subscriber_results(self._db, list(histories), SMALL_BYTES)
        found = ((refs[row.job_id, row.subscriber_id], row) for row in rows)
        return {ref: bodies[ref.job_id].for_subscriber(histories[ref], row) for ref, row in found}

    def _keep(self, row: OutgoingRow) -> OutgoingBody:
        body = self._in_use[row.job_id] = OutgoingBody.of(row)
        return body

    def with_data(self, body: OutgoingBody) -> AbstractAsyncContextManager[OutgoingBody]:
        return self._share((body.job_id, body.split_version, body.run), body, partial(self._fetch, body))

    def for_delivery(
        self, body: OutgoingBody, masks: LateMasks | None, elements: bytes | None
    ) -> AbstractAsyncContextManager[OutgoingBody]:
        """Raises NotSendable."""
        return self._share(
            (body.job_id, body.split_version, body.run, masks, elements),
            body,
            partial(self._make_for_delivery, body, masks, elements),
        )

    @asynccontextmanager
    async def _share(
        self, key: Hashable, body: OutgoingBody, load: Callable[[], Awaitable[OutgoingBody]]
    ) -> AsyncIterator[OutgoingBody]:
        """Loads a body once for all the deliveries that send it at the same time."""
        shared = self._shared.setdefault(key, _SharedBody())
        shared.users += 1
        try:
            async with shared.lock:
                if shared.body is None:
                    await self._reserve(body)
                    try:
                        shared.body = await load()
                    except BaseException:
                        self._free(body)
                        raise
            yield shared.body
        finally:
            shared.users -= 1
            if not shared.users and self._shared.pop(key).body is not None:
                self._free(body)

    async def _fetch(self, body: OutgoingBody) -> OutgoingBody:
        async with self._fetching:
            if own := await self._fetch_own(body):
                return replace(body, data=own.data)
            rows = await load_outgoing_bodies(self._db, [body.job_id], body.size_bytes)
        if not rows:
            raise BodyGone
        return replace(body, data=rows[0].data) if body.run else OutgoingBody.of(rows[0])

    async def _fetch_own(self, body: OutgoingBody) -> Body | None:
        """Returns the result of the subscriber's actions, if they have changed the body."""
        if not (body.run and body.run.body_hash):
            return None
        if not (own := await get_subscriber_body(self._db, body.job_id, body.run.body_hash, body.size_bytes)):
            raise BodyGone
        return own

    async def _make_for_delivery(
        self, body: OutgoingBody, masks: LateMasks | None, elements: bytes | None
    ) -> OutgoingBody:
        async with self._fetching:
            stored = await get_stored_bodies(self._db, body.job_id, body.size_bytes)
            own = await self._fetch_own(body)
        if not stored or stored.is_dropped:
            raise BodyGone
        work = partial(body_to_send, DeliverySource(stored.webhook, stored.result, masks, elements), body.run, own)
        try:
            made = await self._sandbox.run(stored.pipeline_id, work, max(len(stored.body), body.size_bytes))
        except WorkerFailed as error:
            raise NotSendable(f"masking it or selecting its elements failed ({error})") from None
        if isinstance(made, str):
            raise NotSendable(made)
        return (body.masked_by(masks.mask) if masks else body).with_body(*made)

    async def _reserve(self, body: OutgoingBody) -> None:
        """Waits until the body fits the memory budget. One body always fits."""
        if body.size_bytes > _UNCOUNTED_BYTES:
            while self._reserved_bytes and self._reserved_bytes + body.size_bytes > _BUDGET_BYTES:
                self._freed.clear()
                await self._freed.wait()
            self._reserved_bytes += body.size_bytes

    def _free(self, body: OutgoingBody) -> None:
        if body.size_bytes > _UNCOUNTED_BYTES:
            self._reserved_bytes -= body.size_bytes
            self._freed.set()
