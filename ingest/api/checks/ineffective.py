"""Finds settings that are valid but can never take effect, so that they are refused when they are saved.

The models do not check this, since they must still read what was saved before a rule existed. For the same reason a
request is refused only for a problem that it brings in.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from ingest.api.checks.ineffective_actions import ActionChecker, field_problems
from ingest.api.checks.ineffective_expressions import ExpressionChecker
from ingest.errors import Problem, refuse_any
from ingest.receiving.metadata import MetadataPolicy
from shared.actions.catalogue import step_for
from shared.actions.labels import hidden_labels
from shared.actions.plan import Chain
from shared.expressions.analysis import references
from shared.model.action import Action
from shared.model.pipeline import PipelineSettings
from shared.model.subscriber import SubscriberSettings
from shared.model.urls import basic_authorization
from shared.store.configuration.pipelines import StoredPipeline


def refuse_ineffective(
    old: StoredPipeline, new: StoredPipeline, fields: Mapping[str, str], *, short_form: bool = False
) -> None:
    """`fields` gives each subscriber's place in the request. `short_form` says that it has `actionConfig`."""
    before, after = _Checker(old.settings), _Checker(new.settings)
    problems = _new_among(after.pipeline_problems(), before.pipeline_problems())
    if short_form and len(new.settings.actions) == 1:
        problems = [(field.replace("actions[0].config", "actionConfig"), message) for field, message in problems]
    for id_, subscriber in new.subscribers.items():
        earlier = old.subscribers.get(id_)
        if found := list(after.subscriber_problems(subscriber.settings)):
            found = _new_among(found, before.subscriber_problems(earlier.settings) if earlier else ())
            within = fields.get(id_, f"subscribers[id={id_}].")
            problems += [(within + field, message) for field, message in found]
    refuse_any(problems)


def refuse_ineffective_actions(pipeline: PipelineSettings, actions: list[Action], name: str) -> None:
    """For a subscriber's actions, which the request has under this name."""
    refuse_any(
        [(field.replace("actions", name, 1), text) for field, text in _Checker(pipeline).own_action_problems(actions)]
    )


def _new_among(problems: Iterable[Problem], earlier: Iterable[Problem]) -> list[Problem]:
    known = {message for _, message in earlier}
    return [(field, message) for field, message in problems if message not in known]


class _Checker:
    def __init__(self, settings: PipelineSettings) -> None:
        self._settings, chain = settings, Chain(settings.actions)
        self._steps, self._masks = [step_for(each, ignore_unknown=True) for each in settings.actions], chain.masks
        self._is_text = bool(chain.template and not chain.template.is_json)
        self._metadata = MetadataPolicy("", settings, chain.masks)
        self._expressions = ExpressionChecker(self._metadata, chain.masks, settings.batch_type_path)
        self._actions = ActionChecker(self._expressions, accepts_get=settings.accept_get)
        self._own_action_problems: dict[tuple[Action, ...], list[Problem]] = {}

    def pipeline_problems(self) -> Iterator[Problem]:
        for index, name in enumerate(self._settings.forward_headers):
            if not self._metadata.may_forward(name.lower()):
                yield f"forwardHeaders[{index}]", f"{name} is a secret or Fanpost's own, and is never passed on"
        yield from self._receiving_problems()
        yield from self._actions.problems(self._settings.actions, [])

    def own_action_problems(self, actions: list[Action]) -> list[Problem]:
        """For a subscriber's actions. Many subscribers often have the same."""
        if (key := tuple(actions)) not in self._own_action_problems:
            self._own_action_problems[key] = self._actions.problems(actions, self._steps)
        return self._own_action_problems[key]

    def _receiving_problems(self) -> Iterator[Problem]:
        settings, preset = self._settings, self._metadata.preset
        for field, expression in (("eventTypeFrom", settings.event_type_from), ("idFrom", settings.id_from)):
            for path in sorted(references(expression).paths) if expression else ():
                yield from ((field, message) for message in self._expressions.path_problems(path))
        if settings.id_from and references(settings.id_from).paths <= {("eventType",)}:
            yield "idFrom", "reads nothing that tells one webhook from another, so it could find no repeat"
        if settings.id_from and preset.signs_only_id:
            yield "idFrom", f"cannot replace the id of {preset.title}, which keeps a signature from being used twice"
        if settings.accept_get and not preset.verifies_get:
            yield "acceptGet", f"cannot work with {preset.title}, whose signature does not cover a GET's query"
        if settings.retention_days and (settings.body_retention_days or 0) > settings.retention_days:
            yield "bodyRetentionDays", "is longer than retentionDays, after which the whole job is deleted"

    def subscriber_problems(self, settings: SubscriberSettings) -> Iterator[Problem]:
        if settings.when:
            # After a template that writes no JSON, a condition sees the payload with the masks applied.
            earlier = self._masks if self._is_text else self._steps
            for message in self._expressions.condition_problems(references(settings.when), earlier):
                yield "when", message
        yield from self.own_action_problems(settings.actions)
        if settings.event_types:
            yield from self._event_type_problems(settings.event_types)
        if settings.order_key:
            yield from (("orderKey", message) for message in field_problems(settings.order_key))
            yield from (
                ("orderKey", message)
                for message in self._expressions.path_problems(tuple(settings.order_key.split(".", 1)))
            )
        names = Counter(name.lower() for name in settings.headers)
        yield from (("headers", f"has {name} twice") for name, count in names.items() if count > 1)
        if "authorization" in names and settings.url and basic_authorization(settings.url):
            yield "headers", "has Authorization, so the user and password in the URL would never be sent"

    def _event_type_problems(self, patterns: Sequence[str]) -> Iterator[Problem]:
        if self._hides_event_type:
            yield "eventTypes", "can match nothing, since one of the pipeline's masks hides the event type"
        for index, pattern in enumerate(patterns):
            if re.search(r"[,;] |\*[,;]|,\w+\.", pattern):
                yield f"eventTypes[{index}]", f"{pattern!r} holds several event types; give each as an entry of its own"

    @cached_property
    def _hides_event_type(self) -> bool:
        if expression := self._settings.event_type_from:
            fields = {".".join(path) for path in references(expression).paths}
        else:
            fields = set(self._metadata.preset.event_fields)
        return bool(fields) and fields <= hidden_labels(self._settings).event_type
