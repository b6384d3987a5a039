"""Works out what applying a set of pipelines changes, without I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple, TypeVar

from ingest.access.audit_events import pipeline_deletion, pipeline_edits
from ingest.access.caller import UNLIMITED_ADMIN, Caller
from ingest.api.changes.hidden_values import with_secrets_hidden
from ingest.api.changes.pipeline import blank_pipeline, changed_pipeline, deleted_pipeline
from ingest.api.pipelines.apply_views import applied_pipeline
from ingest.errors import Problem, RequestError, invalid_field, refuse_any
from shared.model.apply import AppliedPipeline, Apply
from shared.model.base import Model
from shared.model.pipeline import NewPipeline, PipelineSettings
from shared.model.setting import hints
from shared.model.source import Source
from shared.model.subscriber import NewSubscriber, SubscriberOptions, SubscriberSettings
from shared.names import appearance
from shared.settings import Settings
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.security.audit import AuditEvent

M = TypeVar("M", bound=Model)

# A state such as `paused` has no default here, because a file that omits it must not undo what an operator did.
_SUBSCRIBER_SETTINGS = SubscriberSettings.model_fields.keys() - hints(SubscriberOptions, "x-state").keys()


class Step(NamedTuple):
    field: str
    old: StoredPipeline
    new: StoredPipeline
    shown: AppliedPipeline


class ApplyPlan(NamedTuple):
    request: Apply
    steps: list[Step]
    changing: list[Step]
    etag: str
    events: list[AuditEvent]
    """Empty for a dry run."""


def plan_of(request: Apply, stored: Mapping[str, StoredPipeline], caller: Caller, server: Settings) -> ApplyPlan:
    """Raises one error with the mistakes of all pipelines."""
    alike: defaultdict[str, list[StoredPipeline]] = defaultdict(list)
    for each in stored.values():
        alike[appearance(each.settings.name)].append(each)
    steps, mistakes = list[Step](), list(_repeated_names(request.pipelines))
    for index, declared in enumerate(request.pipelines):
        field = f"pipelines[{index}]"
        try:
            old = _named(declared.name, alike[appearance(declared.name)], caller, field)
            steps.append(_step(field, old, declared, caller, server))
        except RequestError as error:
            if error.status == 403:
                raise
            found = [(each.field, each.message) for each in error.details] or [("name", error.message)]
            mistakes += [(f"{field}.{name}", message) for name, message in found]
    refuse_any(mistakes)
    if request.prune:
        named = {step.old.id for step in steps}
        steps += [_deletion(each) for id_, each in sorted(stored.items()) if id_ not in named]
    refuse_any(_taken_tokens(steps, stored))
    # Deletions come first, so that a new pipeline can take over a source token.
    changing = sorted((step for step in steps if step.new is not step.old), key=lambda step: not step.new.deleted)
    versions = [(step.field, step.old.version and (step.old.id, step.old.version)) for step in changing]
    events = [] if request.dry_run else [event for step in changing for event in _events(step)]
    return ApplyPlan(request, steps, changing, f'"{sha256(repr(versions).encode()).hexdigest()[:32]}"', events)


def _events(step: Step) -> list[AuditEvent]:
    return [pipeline_deletion(step.old)] if step.new.deleted else pipeline_edits(step.old, step.new)


def _repeated_names(declared: Sequence[NewPipeline]) -> Iterator[Problem]:
    names = set[str]()
    for index, each in enumerate(declared):
        if (name := appearance(each.name)) in names:
            yield f"pipelines[{index}].name", "is the name of an earlier pipeline in the list"
        names.add(name)


def _taken_tokens(steps: Sequence[Step], stored: Mapping[str, StoredPipeline]) -> Iterator[Problem]:
    """Names a holder that the key sees. Swapped variables would send each sender's webhooks to the other pipeline."""
    pruned = {step.old.id for step in steps if step.new.deleted}
    holders = {each.token: each for id_, each in stored.items() if id_ not in pruned}
    for step in steps:
        if (holder := holders.get(step.new.token)) and holder.id != step.new.id:
            fix = (
                "give that one another token"
                if step.old.version
                else "to rename that one, run `pipelines update --name`"
            )
            message = f"is not available, because the pipeline {holder.settings.name!r} has it; {fix} first"
            yield f"{step.field}.sourceToken", message


def _named(name: str, alike: list[StoredPipeline], caller: Caller, field: str) -> StoredPipeline:
    namesakes = [each for each in alike if each.settings.name == name]
    if alike and not namesakes:
        raise invalid_field("name", f"only looks like the existing {alike[0].settings.name!a}; write it so")
    if len(namesakes) > 1:
        ids = ", ".join(each.id for each in namesakes)
        raise invalid_field("name", f"fits several pipelines; rename all but one of {ids}")
    if not namesakes:
        caller.require(UNLIMITED_ADMIN, f"This key sees no pipeline with the name of {field}, and creating one")
        return blank_pipeline()
    if error := namesakes[0].error:
        raise invalid_field("name", error)
    return namesakes[0]


def _step(field: str, old: StoredPipeline, declared: NewPipeline, caller: Caller, server: Settings) -> Step:
    if declared.dry_run:
        raise invalid_field("dryRun", "is not a pipeline's setting; give it beside `pipelines`")
    if declared.alerts:
        caller.require(UNLIMITED_ADMIN, "A pipeline that takes alerts")
    new, places = changed_pipeline(old, _spelled_out(declared), server, entry_of=_spelled_out_subscriber)
    if new.settings.source != (source := old.settings.source) and _is_as_exported(declared.source, source):
        # Saving a Meta source of the first release generates a verify token, but applying an export changes nothing.
        new = replace(new, settings=new.settings.model_copy(update={"source": source}))
    if new == old:
        return Step(field, old, old, AppliedPipeline(id=old.id, name=old.settings.name, action="unchanged"))
    return Step(field, old, new, applied_pipeline(old, new, places))


def _is_as_exported(declared: Source | None, stored: Source | None) -> bool:
    return bool(declared and stored and dict(declared) == with_secrets_hidden(stored))


def _deletion(old: StoredPipeline) -> Step:
    new = deleted_pipeline(old)
    return Step("", old, new, applied_pipeline(old, new, {}))


def _spelled_out(declared: NewPipeline) -> NewPipeline:
    """Returns the change in which each default counts as given, because a change keeps what it does not give."""
    names = set(PipelineSettings.model_fields)
    if "subscriber_urls" not in declared.model_fields_set:
        names.add("subscribers")
    if declared.action_type and "actions" not in declared.model_fields_set:
        names.remove("actions")
        declared = declared.model_copy(update={"action_config": declared.action_config or {}})
    elif declared.action_config and not declared.action_type:
        raise invalid_field("actionType", "is required with actionConfig")
    return _with_given(declared, names)


def _spelled_out_subscriber(declared: NewSubscriber) -> NewSubscriber:
    implied = {switch for name, switch in hints(SubscriberOptions, "x-turns-on").items() if getattr(declared, name)}
    return _with_given(declared, _SUBSCRIBER_SETTINGS - implied)


def _with_given(model: M, names: set[str]) -> M:
    return model.model_copy(update={name: getattr(model, name) for name in names})
