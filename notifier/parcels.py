"""What goes out for a job. All of its deliveries share one parcel."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakValueDictionary

import msgspec

from notifier.tailoring import tailor
from shared.actions.late_masks import LateMasks
from shared.actions.process import Webhook
from shared.actions.sandbox import Sandbox, WorkerFailed
from shared.body.reading import Body
from shared.store.database import Database

_INLINE_BYTES = 2**15
_UNCOUNTED_BYTES = 2**20
_BUDGET_BYTES = 256 * 2**20


@dataclass(slots=True, weakref_slot=True)
class Parcel:
    job_id: str
    headers: dict[str, str]
    size_bytes: int
    pipeline_version: int
    body: bytes | None = field(repr=False)
    """None for a large body, which is in memory only while it is being sent."""


class _Loan:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.body: bytes | None = None
        self.borrowers = 0


class Parcels:
    def __init__(self, database: Database, sandbox: Sandbox) -> None:
        self._database, self._sandbox = database, sandbox
        self._in_use: WeakValueDictionary[str, Parcel] = WeakValueDictionary()
        self._loans: dict[str, _Loan] = {}
        self._lent_bytes = 0
        self._returned = asyncio.Event()
        self._fetching = asyncio.Semaphore(3)  # Leaves connections for claims and attempt logs.

    async def load(self, job_ids: Collection[str]) -> dict[str, Parcel]:
        parcels = {job_id: parcel for job_id in job_ids if (parcel := self._in_use.get(job_id))}
        if missing := [job_id for job_id in job_ids if job_id not in parcels]:
            rows = await self._database.fetch_patiently("load_parcels", missing, _INLINE_BYTES)
            for job_id, content_type, forwarded, size_bytes, pipeline_version, body in rows:
                headers = msgspec.json.decode(forwarded) if forwarded else {}
                if content_type:
                    headers["content-type"] = content_type
                parcels[job_id] = self._in_use[job_id] = Parcel(job_id, headers, size_bytes, pipeline_version, body)
        return parcels

    @asynccontextmanager
    async def borrow(self, parcel: Parcel) -> AsyncIterator[bytes]:
        """A large body, fetched once for all who send it at the same time."""
        loan = self._loans.setdefault(parcel.job_id, _Loan())
        loan.borrowers += 1
        counted_bytes = parcel.size_bytes if parcel.size_bytes > _UNCOUNTED_BYTES else 0
        try:
            async with loan.lock:
                if loan.body is None:
                    loan.body = await self._fetch(parcel, counted_bytes)
            yield loan.body
        finally:
            loan.borrowers -= 1
            if not loan.borrowers and self._loans.pop(parcel.job_id).body is not None:
                self._give_back(counted_bytes)

    @asynccontextmanager
    async def tailored(
        self, parcel: Parcel, masks: LateMasks | None, elements: bytes | None
    ) -> AsyncIterator[Parcel | str]:
        """Gives a parcel of the delivery's own, with its body, or why nothing can be sent."""
        counted_bytes = parcel.size_bytes if parcel.size_bytes > _UNCOUNTED_BYTES else 0
        await self._reserve(counted_bytes)
        try:
            yield await self._tailor(parcel, masks, elements)
        finally:
            self._give_back(counted_bytes)

    async def _tailor(self, parcel: Parcel, masks: LateMasks | None, elements: bytes | None) -> Parcel | str:
        async with self._fetching:
            (row,) = await self._database.fetch_patiently("get_bodies", parcel.job_id, size_bytes=2 * parcel.size_bytes)
        webhook = Webhook(parcel.job_id, Body(row["body"], row["content_type"]), row["context"])
        result = None if row["result"] is None else Body(row["result"], row["result_type"])
        size_bytes = max(len(webhook.body.data), parcel.size_bytes)
        try:
            body = await self._sandbox.run(partial(tailor, webhook, result, masks, elements), size_bytes)
        except WorkerFailed as error:
            return f"Not sent: masking or selecting its elements failed ({error})"
        if isinstance(body, str):
            return body
        headers = {
            name: masks.mask.mask_text("headers", name, value) if masks else value
            for name, value in parcel.headers.items()
        }
        if body.content_type:
            headers["content-type"] = body.content_type
        return replace(parcel, headers=headers, body=body.data)

    async def _reserve(self, counted_bytes: int) -> None:
        while counted_bytes and self._lent_bytes and self._lent_bytes + counted_bytes > _BUDGET_BYTES:
            self._returned.clear()
            await self._returned.wait()
        self._lent_bytes += counted_bytes

    async def _fetch(self, parcel: Parcel, counted_bytes: int) -> bytes:
        await self._reserve(counted_bytes)
        try:
            async with self._fetching:
                size = parcel.size_bytes
                (row,) = await self._database.fetch_patiently("load_parcels", [parcel.job_id], size, size_bytes=size)
        except BaseException:
            self._give_back(counted_bytes)
            raise
        body: bytes = row[-1]
        return body

    def _give_back(self, counted_bytes: int) -> None:
        self._lent_bytes -= counted_bytes
        self._returned.set()
