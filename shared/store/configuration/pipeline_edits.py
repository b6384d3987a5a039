"""Writes edits of pipelines and their subscribers, with all that follows from them for histories and backlogs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shared.actions.action_history import read_history
from shared.actions.labels import LabelExpressions, hidden_labels, moved_labels
from shared.actions.plan import Plan
from shared.model.action import Action
from shared.model.subscriber import Retry, SubscriberSettings
from shared.store import queries
from shared.store.bulk import waiting
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.stored_settings import written_settings
from shared.store.configuration.subscribers import (
    StoredSubscriber,
    delete_subscribers,
    extend_action_histories,
    save_subscribers,
)
from shared.store.database import Session
from shared.store.deleting import body_retention
from shared.store.delivering import backlog_edits
from shared.store.monitoring.health import forget_refused_signatures
from shared.store.security.encryption import Encrypter, lock_current_key
from shared.store.security.keys import hash_of

_SAVED_AT_A_TIME = 25
"""The event loop is free between two such writes."""


Edit = tuple[StoredPipeline, StoredPipeline]
"""A pipeline as it is, and as it is to be."""


async def save_pipeline(session: Session, old: StoredPipeline, new: StoredPipeline) -> None:
    """Writes what differs, in the caller's transaction. A subscriber that is in neither is left alone."""
    if new != old:
        await save_pipelines(session, [(old, new)])


async def save_pipelines(session: Session, edits: Sequence[Edit]) -> None:
    """Writes the edits in order, with few round trips."""
    encrypter = await lock_current_key(session)
    for start in range(0, len(edits), _SAVED_AT_A_TIME):
        await _save_together(session, encrypter, edits[start : start + _SAVED_AT_A_TIME])


async def _save_together(session: Session, encrypter: Encrypter, edits: Sequence[Edit]) -> None:
    if rows := [_row_of(encrypter, new) for _, new in edits if new.deleted or not new.error]:
        await queries.execute_each(session, "save_pipeline", rows)
    await _save_subscribers(session, encrypter, edits)
    versions = await queries.by_id(
        session,
        "version",
        "bump_pipeline_versions",
        ids=[new.id for _, new in edits],
        read_bodies=[new.reads_body if new.error else Plan.of(new.settings.actions, {}).reads_body for _, new in edits],
        deletions=[new.deleted for _, new in edits],
    )
    await _extend_action_histories(session, edits, versions)
    if relabelled := [(old, new) for old, new in edits if _may_hide_labels(old, new)]:
        await _hide_labels(session, relabelled)
    for old, new in ((old, new) for old, new in edits if old.version):
        if old.settings.source != new.settings.source:
            await forget_refused_signatures(session, new.id)
        if new.settings.body_retention_days not in (None, old.settings.body_retention_days):
            await body_retention.begin_sweeps(session, new.id)


async def _extend_action_histories(session: Session, edits: Sequence[Edit], versions: Mapping[str, int]) -> None:
    histories = []
    for old, new in edits:
        has_new_actions = not new.error and old.history.differs_from(new.settings.actions)
        changed = [
            each for id_, each in new.subscribers.items() if _actions_of(old.subscribers.get(id_)) != _actions_of(each)
        ]
        if not (has_new_actions or changed):
            continue
        version = versions[new.id]
        oldest_needed = await queries.value(session, "get_oldest_job_version", id=new.id) if old.version else None
        if changed:
            await extend_action_histories(session, changed, version, oldest_needed)
        if has_new_actions:
            history = old.history.extended(new.settings.actions, version, oldest_needed)
            has_new_masks = bool(read_history(history).late_masks(old.history.latest_version, None))
            histories.append({"id": new.id, "action_history": history, "has_new_masks": has_new_masks})
    if histories:
        await queries.execute_each(session, "save_action_history", histories)


def _actions_of(subscriber: StoredSubscriber | None) -> list[Action]:
    return subscriber.settings.actions if subscriber else []


def _row_of(encrypter: Encrypter, pipeline: StoredPipeline) -> dict[str, object]:
    settings = pipeline.settings
    written = written_settings(settings, None if pipeline.deleted else pipeline.settings_json)
    return {
        "id": pipeline.id,
        "name": settings.name,
        "token_hash": hash_of(pipeline.token),
        "takes_alerts": settings.alerts,
        "retention_days": settings.retention_days,
        "body_retention_days": settings.body_retention_days,
        **encrypter.encrypted("pipelines", pipeline.id, token=pipeline.token, settings=written),
    }


def _may_hide_labels(old: StoredPipeline, new: StoredPipeline) -> bool:
    before, after = ((each.source, each.actions, LabelExpressions.of(each)) for each in (old.settings, new.settings))
    return before != after and not (new.error or new.deleted)


class _Expressions(NamedTuple):
    id: str
    event_type: list[str]
    event_id: list[str]


async def _hide_labels(session: Session, edits: Sequence[Edit]) -> None:
    """A label that a mask now covers is hidden in the jobs so far. Ingest masks it in later ones."""
    added = [{"id": new.id, **LabelExpressions.of(new.settings)._asdict()} for _, new in edits]
    await queries.execute_each(session, "add_label_expressions", added)
    rows = await queries.rows(session, _Expressions, "get_label_expressions", ids=[new.id for _, new in edits])
    ever, hidden = {row.id: LabelExpressions(row.event_type, row.event_id) for row in rows}, []
    for old, new in edits:
        before, after = (hidden_labels(each.settings, expressions=ever[new.id]) for each in (old, new))
        moved = moved_labels(new.settings)
        hidden.append(
            {
                "id": new.id,
                "masks_event_type": bool(after.event_type - before.event_type),
                "masks_event_id": bool(after.event_id - before.event_id),
                "moves_event_type": moved.event_type,
                "moves_event_id": moved.event_id,
            }
        )
    await queries.execute_each(session, "hide_labels", hidden)


_SubscriberEdit = tuple[StoredSubscriber | None, StoredSubscriber]


async def _save_subscribers(session: Session, encrypter: Encrypter, edits: Sequence[Edit]) -> None:
    by_retry: defaultdict[Retry | None, list[_SubscriberEdit]] = defaultdict(list)
    changes = [_changed_subscribers(old, new) for old, new in edits]
    for (_, new), changed in zip(edits, changes, strict=True):
        if changed:
            by_retry[new.settings.retry] += changed
    for retry, changed in by_retry.items():
        await save_subscribers(session, encrypter, changed, retry)
    for (old, new), changed in zip(edits, changes, strict=True):
        await _edit_backlogs(session, old, new, changed)


def _changed_subscribers(old: StoredPipeline, new: StoredPipeline) -> list[_SubscriberEdit]:
    has_new_retry = old.settings.retry != new.settings.retry
    pairs = [(old.subscribers.get(id_), each) for id_, each in sorted(new.subscribers.items()) if not each.error]
    return [(before, after) for before, after in pairs if before != after or has_new_retry]


async def _edit_backlogs(
    session: Session, old: StoredPipeline, new: StoredPipeline, changes: Sequence[_SubscriberEdit]
) -> None:
    edits = [(after.id, before.settings, after.settings) for before, after in changes if before]
    if reordered := [id_ for id_, before, after in edits if _order_of(before) != _order_of(after)]:
        await backlog_edits.begin_reordering(session, reordered)
    if disabled := [id_ for id_, before, after in edits if after.disabled and not before.disabled]:
        await backlog_edits.cancel_backlog(session, disabled, "The subscriber was disabled.")
    if repaired := [after.id for before, after in changes if before and _may_be_repaired(before, after)]:
        await waiting.retry_backlogs(session, new.id, repaired)
    if removed := sorted(old.subscribers.keys() - new.subscribers.keys()):
        await delete_subscribers(session, removed)
        cause = "The pipeline was deleted." if new.deleted else "The subscriber was deleted."
        await backlog_edits.cancel_backlog(session, removed, cause)


def _may_be_repaired(before: StoredSubscriber, after: StoredSubscriber) -> bool:
    """Whether it was resumed or enabled, or its requests change in a way that could end their failures."""
    old, new = before.settings, after.settings
    if new.paused or new.disabled:
        return False
    return old.paused or old.disabled or _requests_of(before) != _requests_of(after)


def _requests_of(subscriber: StoredSubscriber) -> tuple[object, ...]:
    settings = subscriber.settings
    return settings.destination, settings.method, settings.headers, settings.sign_as, subscriber.secret


def _order_of(settings: SubscriberSettings) -> tuple[bool, str | None]:
    return settings.ordered, settings.order_key if settings.ordered else None
