"""The span in which a webhook is accepted. A request that makes no job has none, so a stranger cannot make spans."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import msgspec

from shared.providers import Incoming
from shared.store.receiving.pending_jobs import NewJob
from shared.tracing.traceparent import TRACEPARENT, TRACESTATE

if TYPE_CHECKING:
    from shared.tracing.tracer import Tracer


async def accept_in_span(
    tracer: Tracer, accept: Callable[[NewJob], Awaitable[str | None]], job: NewJob, incoming: Incoming
) -> str | None:
    """Stores the span's context with the job, where every role finds it, whatever becomes of messages."""
    sent = [value for name, value in incoming.headers.items() if name.lower() == TRACEPARENT]
    span = tracer.begin("receive", sent, incoming.now_s)
    forwarded = _without_tracestate(job.forwarded_headers) if span.is_new_trace else job.forwarded_headers
    job_id = await accept(job._replace(traceparent=str(span.traceparent), forwarded_headers=forwarded))
    if job_id:
        span.end(
            {
                "fanpost.job.id": job_id,
                "fanpost.pipeline.id": job.pipeline_id,
                "fanpost.job.size_bytes": len(job.body),
                "fanpost.repeat": job_id != job.id,
            }
        )
    return job_id


def _without_tracestate(forwarded_headers: str | None) -> str | None:
    """A `tracestate` belongs to the sender's trace, so it must not go out beside the `traceparent` of another."""
    headers = msgspec.json.decode(forwarded_headers or "{}")
    return forwarded_headers if headers.pop(TRACESTATE, None) is None else msgspec.json.encode(headers).decode()
