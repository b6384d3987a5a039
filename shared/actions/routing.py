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
    for each in routes:
        subscriber_id, when, ordered, field, error_in_settings, event_types = each
        if event_types and not each.takes(event_type):
            continue
        if error_in_settings:
            undelivered.append((subscriber_id, Stop("failed", error_in_settings)))
            continue
        try:
            if not (kept := not when or kept_elements(when, draft.scope)):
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
