"""The base class of actions, with their input and their result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from shared.body.values import parse
from shared.expressions.references import Flow, References
from shared.model.base import FieldPath, Model

Fields = Annotated[list[FieldPath], Field(min_length=1, max_length=500)]


class Stop(NamedTuple):
    """Ends a job, or one subscriber's delivery, without a request."""

    status: Literal["failed", "filtered", "cancelled"]
    cause: str | None = None


@dataclass(slots=True)
class Draft:
    """A webhook on its way through the actions."""

    job_id: str
    text: str
    context: str
    """JSON: {headers, query, eventType}."""
    has_secrets: bool
    """Whether the pipeline masks something, so that errors must not quote the body."""
    _scope: dict[str, Any] | None = field(default=None, init=False)

    def rewrite(self, text: str, context: str | None = None) -> None:
        if text != self.text or context:
            self.text, self.context, self._scope = text, context or self.context, None

    @property
    def event_type(self) -> str | None:
        found: str | None = (self._scope or parse(self.context)).get("eventType")
        return found

    @property
    def scope(self) -> dict[str, Any]:
        """The values that expressions can read. Actions share this dict, so they must not change it."""
        if self._scope is None:
            self._scope = {"body": parse(self.text), **parse(self.context)}
        return self._scope


class Step(Model):
    """One action of a pipeline: its config as fields, and its behaviour in `apply`."""

    effect: ClassVar[Literal["checks", "edits", "rebuilds"]] = "edits"
    """An action that rebuilds the body may move a value to another name, or combine it with others."""

    @property
    def references(self) -> References | None:
        """What the action's expression or template reads, if it has one."""
        return None

    @property
    def flows(self) -> set[Flow]:
        """Where an action that rebuilds the body puts the values that it reads, as far as that is known."""
        return set()

    @property
    def reads_body(self) -> bool:
        return self.references is None or self.references.reads_body

    @property
    def needs_sandbox(self) -> bool:
        """Whether even a small body may take any amount of time or memory."""
        return False

    def apply(self, draft: Draft) -> str | Stop:
        """Returns the body's new JSON text, or a Stop."""
        raise NotImplementedError
