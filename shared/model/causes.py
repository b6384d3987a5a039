"""Why an action or a `when` ended a job: its name, a colon, and a message that may quote the body."""

from __future__ import annotations

import re

QUOTING_CAUSE = r"^((?:The actions stopped the job: )?[^\s:]+): (?!the condition .* did not hold$).*"
"""Its group is what may be kept. A filter's message quotes only the settings. PostgreSQL reads this pattern too."""
DROPPED_MESSAGE = r"\1: its message was dropped with the bodies"
_HIDDEN_MESSAGE = r"\1: its message may quote the body, so it needs the operator role"
_MAX_CHARS = 20_000


def cause_of(action: str, message: str) -> str:
    return storable_cause(f"{action}: {message}")


def action_in(cause: str) -> str:
    return cause.partition(": ")[0]


def without_message(cause: str) -> str:
    return re.sub(QUOTING_CAUSE, _HIDDEN_MESSAGE, cause, flags=re.DOTALL)


def storable_cause(cause: str) -> str:
    """PostgreSQL's text holds neither NUL nor half of a surrogate pair."""
    return cause[:_MAX_CHARS].replace("\0", "\\0").encode(errors="backslashreplace").decode()
