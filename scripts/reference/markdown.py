"""Writes Markdown."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence

_LINE_CHARS = 120
_CODE_OR_MARKUP = re.compile(r"(`[^`]*`)|([*<]|(?<!\w)_)")


def escaped(text: str) -> str:
    """Returns a description on one line. Descriptions are plain text, apart from code in backticks."""
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", " ".join(text.split()))


def paragraph(text: str) -> str:
    return textwrap.fill(text, _LINE_CHARS, break_long_words=False, break_on_hyphens=False)


def listed(names: Iterable[object], last: str = "or") -> str:
    *others, final = (f"`{name}`" for name in names)
    return f"{', '.join(others)} {last} {final}" if others else final


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Leaves out the columns that are empty in every row."""
    cells = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    used = [index for index in range(len(heads)) if any(row[index] for row in cells)]
    lines = [heads, ["---"] * len(heads), *cells]
    return "\n".join(f"| {' | '.join(line[index] for index in used)} |" for line in lines)


def blocks(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))
