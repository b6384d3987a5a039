"""Runs a plan on one webhook."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from hashlib import blake2b
from typing import Any, NamedTuple

from shared.actions.base import Draft, Step, Stop
from shared.actions.mask import MASKED_JSON, Mask
from shared.actions.plan import Chain, Plan, Route
from shared.body.fields import find_values, paths_of
from shared.body.reading import Body, Reading, read
from shared.body.spans import STRING, apply_edits, unquote
from shared.body.syntax import Unreadable
from shared.body.values import dump, parse
from shared.model.expressions import ExpressionFailed, holds

_SCALAR = re.compile(rf"({STRING}|-?\d[\d.eE+-]*)([ \t\r\n]*:)?")
_MAX_CAUSE_CHARS = 20_000


class Webhook(NamedTuple):
    job_id: str
    body: Body
    context: str
    """JSON: {headers, query, eventType}."""


class Outcome(NamedTuple):
    stop: Stop | None = None
    payload: Body | None = None
    """Replaces the stored payload, which holds masked values."""
    result: Body | None = None
    """What goes out, unless that is the stored payload."""
    recipients: tuple[tuple[str, int | None], ...] = ()
    """Subscribers' ids, each with the delivery's order key."""
    undecided: tuple[tuple[str, Stop], ...] = ()
    """Subscribers whose `when` could not be evaluated."""

    @property
    def stops(self) -> tuple[tuple[str | None, Stop], ...]:
        """All that ends here: the whole job, or the deliveries of single subscribers."""
        return ((None, self.stop),) if self.stop else self.undecided


def process(plan: Plan, webhook: Webhook) -> Outcome:
    chain = plan.chain
    try:
        reading = read(webhook.body) if plan.reads_body else Reading("null", webhook.body)
    except Unreadable as error:
        # Ingest accepted it under other settings.
        return failure(plan, webhook, str(error))
    draft = Draft(webhook.job_id, reading.text, webhook.context, bool(chain.masks))
    stop, secrets = _run(chain, draft)

    only_masks = len(chain.masks) == len(chain.steps)
    concealed = draft.text if only_masks else conceal(chain.masks, reading.text, secrets)
    payload = None if concealed == reading.text else Body.of_json(concealed)
    if stop:
        return Outcome(stop, payload)
    if payload and draft.text == concealed:
        result = payload
    else:
        result = reading.untouched if draft.text == reading.text else Body.of_json(draft.text)
    stored = payload or webhook.body
    return Outcome(None, payload, None if result == stored else result, *_route(plan.routes, reading.text, draft))


def failure(plan: Plan, webhook: Webhook, cause: str) -> Outcome:
    """The outcome of a job whose actions could not finish. What they would have masked still leaves its payload."""
    stop = Stop("failed", cause)
    if not plan.chain.masks:
        return Outcome(stop)
    try:
        return Outcome(stop, Body.of_json(conceal(plan.chain.masks, read(webhook.body).text)))
    except Unreadable:
        return Outcome(stop, Body.of_json(MASKED_JSON))


def _run(chain: Chain, draft: Draft) -> tuple[Stop | None, set[str]]:
    """Answers why the job stops, if it does, and the masked values that may stand in its payload under other names."""
    stop, secrets = None, set[str]()
    for name, step in chain.steps:
        if chain.masks_moved_values and isinstance(step, Mask):
            secrets.update(
                value for edit in step.edits(draft.text) for value in _scalars(draft.text[edit[0] : edit[1]])
            )
        answer = _apply(step, draft)
        if isinstance(answer, str):
            draft.rewrite(answer)
        elif not stop:
            stop = Stop(answer.status, answer.cause and _storable(f"{name}: {answer.cause}"))
            if not chain.masks_moved_values:
                break
    return stop, secrets


def _apply(step: Step, draft: Draft) -> str | Stop:
    try:
        return step.apply(draft)
    except (ExpressionFailed, Unreadable) as error:
        return Stop("failed", str(error))
    except Exception as error:  # Its message might quote a masked value.
        return Stop("failed", f"the action raised {type(error).__name__}")


def _storable(cause: str) -> str:
    return cause[:_MAX_CAUSE_CHARS].replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _scalars(text: str) -> Iterator[str]:
    return (_comparable(match[1]) for match in _SCALAR.finditer(text) if not match[2])


def _comparable(token: str) -> str:
    return unquote(token).strip().casefold() if token[0] == '"' else token


def conceal(masks: Iterable[Mask], text: str, secrets: Collection[str] = ()) -> str:
    for mask in masks:
        text = apply_edits(text, mask.edits(text))
    if secrets:
        text = _SCALAR.sub(lambda m: MASKED_JSON if not m[2] and _comparable(m[1]) in secrets else m[0], text)
    return text


def _route(
    routes: tuple[Route, ...], payload: str, draft: Draft
) -> tuple[tuple[tuple[str, int | None], ...], tuple[tuple[str, Stop], ...]]:
    recipients, undecided = [], []
    keys: dict[str | None, int] = {None: 0}
    for subscriber_id, when, ordered, field in routes:
        try:
            if when and not holds(when, draft.scope):
                continue
        except ExpressionFailed as error:
            undecided.append((subscriber_id, Stop("filtered", f"when: {error}")))
            continue
        if field and field not in keys:
            keys[field] = _order_key(field, parse(payload)) or _order_key(field, draft.scope["body"])
        recipients.append((subscriber_id, keys[field] if ordered else None))
    return tuple(recipients), tuple(undecided)


def _order_key(field: str, body: Any) -> int:
    """0 if the field is absent. A hash, since the value may be long or masked; a collision only costs some waiting."""
    values = [v if isinstance(v, str) else dump(v) for v in find_values(body, paths_of([field])) if v is not None]
    if not values:
        return 0
    return int.from_bytes(blake2b(repr(sorted(set(values))).encode(), digest_size=7).digest()) + 1
