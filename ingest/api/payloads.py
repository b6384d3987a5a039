"""Stored bodies as the API shows them: exactly, and never with a value that is yet to be masked."""

from __future__ import annotations

from base64 import b64encode

from ingest.errors import Refusal
from ingest.services import Services
from shared.actions.plan import Plan
from shared.actions.process import Webhook
from shared.body.reading import Body
from shared.body.values import dump
from shared.model.job import JobSummary, PayloadEncoding
from shared.store.database import Row
from shared.store.pipelines import get_pipelines


async def visible_payload(services: Services, job: JobSummary, stored: Row) -> Body | None:
    """None if only running the actions to their end would tell what to hide."""
    body = Body(stored["body"], stored["content_type"])
    actions_failed = job.status == "failed" and stored["stopped"]
    if job.status != "pending" and not actions_failed:
        return body
    async with services.database.session() as session:
        actions = (await get_pipelines(session, [job.pipeline_id], subscribers=False))[job.pipeline_id].settings.actions
    if Plan.of(actions, {}).chain.masks_moved_values:
        return None
    if actions_failed:
        return body
    masks = Plan.of([action for action in actions if action.type == "mask"], {})
    async with services.sandbox.room_for(job.size_bytes):
        return (await services.sandbox.process(masks, Webhook(job.id, body, stored["context"]))).payload or body


async def shown_json(services: Services, body: Body) -> tuple[PayloadEncoding, str]:
    try:
        return "json", (await services.bodies.read(body)).text
    except Refusal:
        try:
            return "text", dump(body.data.decode())
        except UnicodeDecodeError:
            return "base64", f'"{b64encode(body.data).decode()}"'
