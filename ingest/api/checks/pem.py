"""Reads PEM as people paste it, and writes it in standard form."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from typing import NamedTuple

_SPACE = re.compile(r"(?:\s|\\+[nrt]|[\ufeff\u200b])+")
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----([^-]*)-----END \1-----")


class Block(NamedTuple):
    label: str
    der: bytes

    def __str__(self) -> str:
        lines = re.findall(".{1,64}", b64encode(self.der).decode())
        return "\n".join([f"-----BEGIN {self.label}-----", *lines, f"-----END {self.label}-----", ""])


def on_one_line(text: str) -> str:
    """Turns each run of white space, also of escaped line breaks, into one space."""
    return _SPACE.sub(" ", text)


def read_blocks(text: str) -> list[Block]:
    """Ignores what stands around the blocks. Raises ValueError, with a message that quotes nothing."""
    text = on_one_line(text)
    if "-----BEGIN" not in text and "-----END" not in text:
        raise ValueError("is not PEM; give the file's text, from its -----BEGIN line to its -----END line")
    found = _BLOCK.findall(text)
    if not len(found) == text.count("-----BEGIN") == text.count("-----END"):
        raise ValueError("is not whole PEM: each -----BEGIN line needs its -----END line, with only base64 between")
    try:
        return [Block(label, b64decode(body.replace(" ", ""), validate=True)) for label, body in found]
    except ValueError:
        raise ValueError("is damaged PEM: the text between -----BEGIN and -----END is not base64") from None
