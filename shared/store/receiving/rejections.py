"""The latest requests to each pipeline that made no job."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter

from shared.enums import RejectionKind
from shared.model.pipeline import Rejection
from shared.store import queries
from shared.store.database import Executor

KEPT_REJECTIONS = 100


async def note_rejections(db: Executor, pipeline_id: str, kind: RejectionKind, rejections: Iterable[Rejection]) -> None:
    """Takes at most KEPT_REJECTIONS, oldest first."""
    texts = [each.model_dump_json() for each in rejections]
    await queries.execute(db, "note_rejections", pipeline_id=pipeline_id, kind=kind, rejections=texts)


async def list_rejections(db: Executor, pipeline_id: str, kinds: Sequence[RejectionKind]) -> list[Rejection]:
    """Returns them newest first."""
    texts = await queries.values(db, "list_rejections", pipeline_id=pipeline_id, kinds=kinds)
    rejections = [Rejection.model_validate_json(text, extra="ignore") for text in texts]
    return sorted(rejections, key=attrgetter("rejected_at"), reverse=True)
