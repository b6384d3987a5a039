"""Checks that bytes are JSON without building a value from them."""

from __future__ import annotations

from itertools import accumulate

import msgspec

MAX_DEPTH = 200

_VALIDATOR = msgspec.json.Decoder(msgspec.Raw)
_BRACKETS_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_CHUNK_BYTES = 2**16


class Unreadable(Exception):
    """A body that has no fields to read. The message never quotes it."""

    def __init__(self, message: str, code: str = "invalid_json", status: int = 400) -> None:
        super().__init__(message)
        self.code, self.status = code, status


def without_surrogates(raw: bytes) -> bytes:
    """Returns the JSON with each escaped surrogate replaced by a harmless escape of the same length.

    msgspec refuses a lone surrogate, which JavaScript emits whenever it cuts a string in the middle of an emoji.
    """
    return raw.replace(rb"\ud", rb"\u0").replace(rb"\uD", rb"\u0") if b"\\" in raw else raw


def check_json(raw: bytes) -> None:
    if _too_deep(raw):
        raise Unreadable(f"The body is nested deeper than {MAX_DEPTH} levels.", "too_deep")
    try:
        _VALIDATOR.decode(without_surrogates(raw))
    except msgspec.DecodeError as error:
        raise Unreadable(f"The body is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}.") from None


def is_json(text: str) -> bool:
    try:
        check_json(text.encode(errors="backslashreplace"))
    except Unreadable:
        return False
    return True


def _too_deep(raw: bytes) -> bool:
    if len(raw) <= MAX_DEPTH or raw.count(b"{") + raw.count(b"[") <= MAX_DEPTH:
        return False
    structure = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_BRACKETS_AS_STEPS, _ALL_BUT_STRUCTURE)
    depth, in_string = 0, 0
    # The text is scanned in chunks, so that the thread gives up the GIL and the event loop can run.
    for start in range(0, len(structure), _CHUNK_BYTES):
        pieces = structure[start : start + _CHUNK_BYTES].replace(b'""', b"").split(b'"')
        depths = list(accumulate(memoryview(b"".join(pieces[in_string::2])).cast("b"), initial=depth))
        if max(depths) > MAX_DEPTH:
            return True
        depth, in_string = depths[-1], (in_string + len(pieces) - 1) % 2
    return False
