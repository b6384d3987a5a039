"""A plan is the part of a pipeline's settings that processing a job needs: its actions and its routes."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from itertools import dropwhile
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from shared.actions.base import Step
from shared.actions.catalogue import step_for
from shared.actions.mask import Mask
from shared.actions.plugin import Plugin
from shared.actions.reshape import Reshape
from shared.actions.route import Route
from shared.actions.route_index import RouteIndex
from shared.actions.template import Template
from shared.body.reading import Body, Reading, read
from shared.body.syntax import Unreadable
from shared.model.action import Action

if TYPE_CHECKING:  # Each sandbox worker imports this module, and the model would add half to its start-up time.
    from shared.model.subscriber import SubscriberOptions

Steps = Sequence[tuple[str, Step]]
"""Actions that are ready to run, each with its type."""

_ACTIONS = TypeAdapter(list[Action])


class Chain:
    """A pipeline's actions, ready to run."""

    def __init__(self, actions: list[Action]) -> None:
        self.actions = actions
        self.actions_as_run = _with_masks_before_templates(actions)
        self.steps: list[tuple[str, Step]] = [
            (action.type, step_for(action, ignore_unknown=True)) for action in self.actions_as_run
        ]
        steps = [step for _, step in self.steps]
        self.masks = [step for step in steps if isinstance(step, Mask)]
        self.reads_body = any(step.reads_body for step in steps)
        paths = {path for step in steps if step.references for path in step.references.paths}
        self.reads_event_type = not paths.isdisjoint({(), ("eventType",)})
        self.has_plugin = any(isinstance(step, Plugin) for step in steps)
        self.needs_sandbox = any(step.needs_sandbox for step in steps)
        self.from_template: Steps = list(dropwhile(lambda each: not isinstance(each[1], Template), self.steps))
        """The first template and the actions after it."""
        self.masks_after_template = any(isinstance(step, Mask) for _, step in self.from_template)
        builders = [step for step in steps if isinstance(step, Reshape | Template)]
        self.builds_body = bool(builders)
        self.template = builders[-1] if builders and isinstance(builders[-1], Template) else None
        """The template that decides the result's content type."""
        self._writers = [step for step in steps if step.effect != "checks"]
        moves = [index for index, step in enumerate(steps) if step.effect == "rebuilds"]
        self.rebuilds = bool(moves)
        self.masks_moved_values = self.rebuilds and any(isinstance(step, Mask) for step in steps[moves[0] :])
        """Whether a mask follows an action that moves values. Then only running the actions shows what is secret."""

    def read(self, body: Body) -> Reading:
        """Raises Unreadable, also for a form that these actions would damage, or could not mask in full."""
        reading = read(body)
        if reading.encoding_error and self._writers:
            raise reading.encoding_error
        if reading.has_files and self._writers and (self.masks or not isinstance(self._writers[0], Reshape | Template)):
            raise Unreadable(
                "This pipeline masks or edits fields, so a form may not hold files.", "unsupported_body", 415
            )
        return reading

    def result_of(self, text: str, source: Body) -> Body:
        """Returns the body that a draft's last text stands for. `source` is the body that the draft was read from."""
        if self.template:
            return self.template.body_of(text)
        return Body.of_json(text) if self.builds_body else source.with_json(text)


def _with_masks_before_templates(actions: list[Action]) -> list[Action]:
    """A template writes values into text, where no mask finds them. So the masks after one also run before it."""
    expanded: list[Action] = []
    for index, action in enumerate(actions):
        if action.type == "template":
            expanded += [later for later in actions[index:] if later.type == "mask"]
        expanded.append(action)
    return expanded


@lru_cache(10_000)
def _chain(actions_json: bytes) -> Chain:
    return Chain(_ACTIONS.validate_json(actions_json))


@dataclass(frozen=True)
class Plan:
    """A pipeline's actions and routes. It is plain data, so that it can be passed to the sandbox."""

    actions_json: bytes
    routes: tuple[Route, ...] = ()
    is_deleted: bool = False
    error: str | None = None
    """Why the pipeline's settings cannot be read."""
    actions_version: int = 0
    """The version of the pipeline in which its actions last changed."""
    must_mask: bool = False
    """Set for a withheld payload, which may go out only through a mask that hides something in it."""
    has_secrets: bool = False
    """Whether errors must not quote the body, even if these actions mask nothing."""
    acting_ids: frozenset[str] = frozenset()
    """The subscribers that have actions of their own."""

    @classmethod
    def of(
        cls, actions: Iterable[Action], subscribers: Mapping[str, SubscriberOptions], batch_type_path: str | None = None
    ) -> Plan:
        routes = tuple(Route.of(id_, options).for_batches(batch_type_path) for id_, options in subscribers.items())
        return cls(_ACTIONS.dump_json(list(actions)), routes)

    @property
    def chain(self) -> Chain:
        return _chain(self.actions_json)

    @cached_property
    def index(self) -> RouteIndex:
        return RouteIndex(self.routes)

    @cached_property
    def reads_body(self) -> bool:
        return self.chain.reads_body or any(route.reads_body for route in self.routes)

    @cached_property
    def has_when(self) -> bool:
        return any(route.when for route in self.routes)

    @cached_property
    def has_event_types(self) -> bool:
        return any(route.event_types for route in self.routes)

    def __reduce__(self) -> tuple[Callable[[bytes], Plan], tuple[bytes]]:
        """A plan goes to the sandbox with each job. Its routes are pickled once, and indexed once in each worker."""
        return _unpickled, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps([getattr(self, each.name) for each in fields(self)])


@lru_cache(16)
def _unpickled(pickled: bytes) -> Plan:
    return Plan(*pickle.loads(pickled))
