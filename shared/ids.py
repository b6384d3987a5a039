"""Ids are version 7 UUIDs. They sort by creation time, so a range of times is a range of ids."""

from __future__ import annotations

import os
import re
import time
from datetime import UTC, datetime, timedelta

FIRST_ID = "00000000-0000-0000-0000-000000000000"
LAST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"
ID_PATTERN = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def new_id() -> str:
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    fraction = nanoseconds * 4096 // 1_000_000
    random = int.from_bytes(os.urandom(8)) >> 2
    return _format(milliseconds << 80 | 7 << 76 | fraction << 64 | 2 << 62 | random)


def is_id(text: str) -> bool:
    return bool(re.fullmatch(ID_PATTERN, text))


def id_before(id_: str) -> str:
    """Returns the exclusive lower bound of a range that starts with this id."""
    return _format(int(id_.replace("-", ""), 16) - 1)


def first_id_at(moment: datetime) -> str:
    """Returns an id that sorts after every id made before that millisecond, and before all others."""
    return _format(min(max((moment - _EPOCH) // _MILLISECOND, 0), 2**48 - 1) << 80)


def id_range(since: datetime | None, until: datetime | None) -> tuple[str, str]:
    """Returns exclusive bounds for the ids made from `since` up to, but not including, `until`."""
    return first_id_at(since or _EPOCH), first_id_at(until) if until else LAST_ID


def created_ms(id_: str) -> int:
    return int(id_[:8] + id_[9:13], 16)


def created_at(id_: str) -> datetime:
    return _EPOCH + created_ms(id_) * _MILLISECOND


def _format(number: int) -> str:
    digits = f"{number:032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
