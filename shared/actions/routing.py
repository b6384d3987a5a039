"""Decides which subscribers get a job, and which part of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from shared.actions.base import Draft, Stop
from shared.actions.mask import MASKED
from shared.actions.route import Route
from shared.body.fields import find_values, paths_of
from shared.body.values import dump, parse
from shared.expressions.conditions import kept_elements
from shared.expressions.references import header_name
from shared.expressions.work_limit import ExpressionFailed

NO_ORDER_KEY = 0
"""For an ordered subscriber's webhooks that lack the key's field, or all of them if it has no key."""
UNKNOWN_ORDER_KEY = -1
"""For a value that a mask has removed. It may equal any other, so its delivery is ordered with all of them."""


class MatchedSubscriber(NamedTuple):
    subscriber_id: str
    order_key: int | None
    elements: bytes | None = None
    """A bitmap of the array's elements that the subscriber's `when` keeps. None stands for the whole body."""


class Routing(NamedTuple):
    recipients: tuple[MatchedSubscriber, ...] = ()
    undelivered: tuple[tuple[str, Stop], ...] = ()
    """Subscribers whose `when` could not be evaluated, or whose settings cannot be read."""


def route(routes: Sequence[Route], payload: str, draft: Draft, *, is_divisible: bool = True) -> Routing:
    """`payload` is the body before the actions, where an order key is looked for first.

    A result that is not divisible goes out whole if a condition holds for any element.
    """
    recipients, undelivered = [], []
    keys: dict[str | None, int] = {None: NO_ORDER_KEY}
    event_type = draft.event_type if any(each.event_types for each in routes) else None
    batch: _Batch | None = None
    for each in routes:
        subscriber_id, when, ordered, field, error_in_settings, event_types, type_path = each
        kept: list[int] | bool = not event_types or each.takes(event_type)
        if type_path and not (kept or event_type):
            batch = batch or _Batch(type_path, payload, draft.scope["body"])
            kept = batch.kept_for(each)
        if not kept:
            continue
        if error_in_settings:
            undelivered.append((subscriber_id, Stop("failed", error_in_settings)))
            continue
        try:
            if when and not (kept := _kept_by_both(kept, kept_elements(when, draft.scope))):
                continue
        except ExpressionFailed as error:
            undelivered.append((subscriber_id, Stop("filtered", f"when: {error}")))
            continue
        if field and field not in keys:
            # The third lookup finds fields that are written as in an expression, such as body.id or headers.x-tenant.
            keys[field] = (
                _order_key(field, parse(payload))
                or _order_key(field, draft.scope["body"])
                or _order_key(header_name(field) if field.startswith("headers.") else field, draft.scope)
            )
        elements = _bitmap(kept) if isinstance(kept, list) and is_divisible else None
        recipients.append(MatchedSubscriber(subscriber_id, keys[field] if ordered else None, elements))
    return Routing(tuple(recipients), tuple(undelivered))


class _Batch:
    """The types of the events in a job that has none of its own, because they differ."""

    def __init__(self, type_path: str, payload: str, result: Any) -> None:
        def types_in(value: Any) -> set[str]:
            return {each for each in find_values(value, paths) if isinstance(each, str)}

        paths = paths_of([type_path])
        self._types_by_element = [types_in(each) for each in result] if isinstance(result, list) else []
        # A result from which the actions have left out the types is judged by its payload.
        self._types = types_in(result) or types_in(parse(payload))

    def kept_for(self, route: Route) -> list[int] | bool:
        """Returns the indexes of the wanted elements of an array. Any other result is wanted whole, or not at all."""
        wanted = set(filter(route.takes, self._types))
        kept = [index for index, types in enumerate(self._types_by_element) if types & wanted]
        return kept if 0 < len(kept) < len(self._types_by_element) else bool(wanted)


def _kept_by_both(one: list[int] | bool, other: list[int] | bool) -> list[int] | bool:
    if isinstance(one, list) and isinstance(other, list):
        return sorted(set(one).intersection(other))
    return other if one is True else other and one


def indexes_in(bitmap: bytes) -> list[int]:
    return [8 * place + bit for place, byte in enumerate(bitmap) if byte for bit in range(8) if byte >> bit & 1]


def _bitmap(indexes: list[int]) -> bytes:
    bitmap = bytearray(indexes[-1] // 8 + 1)
    for index in indexes:
        bitmap[index // 8] |= 1 << index % 8
    return bytes(bitmap)


def _order_key(field: str, body: Any) -> int:
    """Returns a hash of the field's value, or one of the two special keys.

    The value is hashed because it may be long or secret. A collision only makes two keys wait for each other.
    """
    values = [v if isinstance(v, str) else dump(v) for v in find_values(body, paths_of([field])) if v is not None]
    if any(MASKED in value for value in values):
        return UNKNOWN_ORDER_KEY
    if not values:
        parents = [field[: dot.start()] for dot in re.finditer(r"[.\[]", field)]
        is_masked = any(value == MASKED for parent in parents for value in find_values(body, paths_of([parent])))
        return UNKNOWN_ORDER_KEY if is_masked else NO_ORDER_KEY
    return int.from_bytes(blake2b(repr(sorted(set(values))).encode(), digest_size=7).digest()) + 1
