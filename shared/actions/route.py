"""The part of a subscriber's settings that decides which jobs it gets, and in which order."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from shared.expressions.analysis import references

if TYPE_CHECKING:  # Each sandbox worker imports this module, and the model would add half to its start-up time.
    from shared.model.subscriber import SubscriberOptions


class Route(NamedTuple):
    subscriber_id: str
    when: str | None = None
    ordered: bool = False
    order_key: str | None = None
    error: str | None = None
    """Why the subscriber's settings cannot be read."""
    event_types: tuple[str, ...] = ()
    batch_type_path: str | None = None
    """If a job has no event type, the event types are compared with this field of each of its events."""

    @classmethod
    def of(cls, subscriber_id: str, options: SubscriberOptions, error: str | None = None) -> Route:
        order_key = options.order_key if options.ordered else None
        return cls(subscriber_id, options.when, options.ordered, order_key, error, tuple(options.event_types))

    def for_batches(self, type_path: str | None) -> Route:
        return self._replace(batch_type_path=type_path) if type_path and self.event_types else self

    @property
    def reads_body(self) -> bool:
        """Whether the route needs a parsed body. If nothing in a pipeline does, the pipeline accepts any body."""
        return bool(self.order_key or self.batch_type_path or (self.when and references(self.when).reads_body))

    @property
    def has_conditions(self) -> bool:
        return bool(self.when or self.event_types)

    def without_conditions(self) -> Route:
        return self._replace(when=None, event_types=(), batch_type_path=None)

    def takes(self, event_type: str | None) -> bool:
        """A job without an event type fits only `*`."""
        if not self.event_types or event_type in self.event_types:
            return True
        return any(_fits(each, event_type or "") for each in self.event_types if "*" in each)


def _fits(pattern: str, event_type: str) -> bool:
    first, *middle, last = pattern.split("*")
    rest = event_type[len(first) :]
    if not (event_type.startswith(first) and rest.endswith(last)):
        return False
    rest = rest.removesuffix(last)
    for part in filter(None, middle):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return True
