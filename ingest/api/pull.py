"""/subscribers/{id}/pull and /ack"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Collection, Iterable
from functools import partial

import msgspec
from aiohttp import web

from ingest.access.audit_events import subscriber_event
from ingest.access.caller import OPERATOR
from ingest.api.endpoint import Endpoints, Read
from ingest.api.lookup import get_subscriber
from ingest.errors import RequestError
from ingest.pulling.handing_out import Pulled
from shared.body.reading import JSON
from shared.model.pull import Ack, Acknowledged, Pull, PulledDelivery
from shared.store.configuration.subscribers import StoredSubscriber
from shared.store.delivering.deliveries import DeliveryRef

endpoints = Endpoints()

_HIGHEST_STATE_VERSION = 2**31 - 1


def _secret_headers(own_headers: Iterable[str]) -> set[str]:
    return set(own_headers) - {"content-type"}


def _withheld_headers(call: Read, pulled: list[Pulled]) -> set[str]:
    """A subscriber's headers are secrets. An admin gets them, since it could read the secret and pull with that.

    The names come from the deliveries, because the subscriber may have been edited while the pull waited.
    """
    if call.caller.is_subscriber or call.caller.has_role("admin"):
        return set()
    return _secret_headers(name for each in pulled for name in each.own_headers)


async def _may_receive(call: Read, subscriber: StoredSubscriber, own_headers: Collection[str]) -> bool:
    """Writes to the audit log if an admin is about to get secret headers."""
    if not await call.is_still_wanted():
        return False
    if call.caller.has_role("admin") and (names := _secret_headers(own_headers)):
        event = subscriber_event("subscriber.revealSecret", subscriber)
        await call.services.reveals.audit(
            call.db, call.actor, event._replace(details=json.dumps({"headers": sorted(names)}))
        )
    return True


@endpoints.read(
    "/subscribers/{id}/pull", OPERATOR, PulledDelivery, body=Pull, is_for_subscriber=True, answers_array=True
)
async def pull_deliveries(call: Read, wanted: Pull) -> web.Response:
    """Fetch deliveries under a lease. Each is an attempt, which fails unless it is acknowledged in time."""
    subscriber = await get_subscriber(call.db, call.id)
    with call.services.puller.activity.during_call(call.id):
        pulled = await _pull(call, subscriber, wanted)
    body = await asyncio.to_thread(_encoded, pulled, _withheld_headers(call, pulled))
    return web.Response(body=body, content_type=JSON, headers={"Cache-Control": "no-store"})


async def _pull(call: Read, subscriber: StoredSubscriber, wanted: Pull) -> list[Pulled]:
    settings = subscriber.settings
    if not settings.pull:
        raise RequestError(
            409, "not_pulling", "This subscriber's deliveries are sent to its URL. Set `pull` to fetch them."
        )
    if settings.disabled:
        raise RequestError(
            409, "subscriber_disabled", "This subscriber is disabled, so it gets nothing. Enable it first."
        )
    lease_s, may_receive = wanted.lease_seconds or settings.timeout_seconds, partial(_may_receive, call, subscriber)
    return await call.services.puller.pull(call.id, wanted, lease_s, call.is_still_wanted, may_receive)


def _encoded(pulled: list[Pulled], left_out: set[str]) -> bytes:
    """Writes PulledDelivery's fields directly, since a model would copy each body twice. msgspec writes base64."""
    data = [
        {
            "receipt": _receipt(each.ref),
            "jobId": each.ref.job_id,
            "attempt": each.attempt,
            "headers": {name: value for name, value in each.headers.items() if name not in left_out},
            "query": each.query,
            "bodyBase64": each.data,
        }
        for each in pulled
    ]
    return msgspec.json.encode({"success": True, "data": data})


@endpoints.read("/subscribers/{id}/ack", OPERATOR, Acknowledged, body=Ack, is_for_subscriber=True)
async def acknowledge_deliveries(call: Read, ack: Ack) -> Acknowledged:
    """End the attempts of pulled deliveries: as successes or, with `error`, as failures."""
    await get_subscriber(call.db, call.id)
    refs = {receipt: _ref(receipt) for receipt in ack.receipts}
    own_refs = [ref for ref in refs.values() if ref.subscriber_id == call.id]
    with call.services.puller.activity.during_call(call.id):
        records = await call.services.puller.acknowledge(own_refs, ack.error)
    ended = {DeliveryRef(each.job_id, each.subscriber_id, each.state_version) for each in records}
    return Acknowledged(count=len(ended), expired=[receipt for receipt, ref in refs.items() if ref not in ended])


def _receipt(ref: DeliveryRef) -> str:
    return f"{ref.job_id}.{ref.subscriber_id}.{ref.state_version}"


def _ref(receipt: str) -> DeliveryRef:
    job_id, subscriber_id, state_version = receipt.lower().split(".")
    return DeliveryRef(job_id, subscriber_id, min(int(state_version), _HIGHEST_STATE_VERSION))
