"""Everything that client commands print. Names, payloads and answers stay text, whatever they hold."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from typing import IO, TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.text import Text

# Control characters, line separators, bidirectional controls and surrogates. JSON leaves these unescaped.
_BEYOND_ASCII = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_COLOURS = {
    **dict.fromkeys(("active", "completed", "succeeded", "valid", "ok"), "green"),
    **dict.fromkeys(("pending", "processing", "retrying", "held", "paused", "cancelled", "warning"), "yellow"),
    **dict.fromkeys(("running", "stopped"), "yellow"),
    **dict.fromkeys(("failed", "failing", "down", "disabled", "invalid", "stale"), "red"),
}
_TABLE_WIDTH = 1_000_000  # No cell is folded, so that ids and URLs can be copied, and rows found with grep.


def _escaped(characters: str, text: str) -> str:
    return re.sub(f"[{characters}]", lambda match: f"\\u{ord(match[0]):04x}", text)


def one_line(value: object) -> str:
    """Returns the value with control characters escaped, and also the unusual spaces that pasted text often has."""
    return _escaped(rf"\x00-\x1f\xa0\u200b\ufeff{_BEYOND_ASCII}", str(value))


def coloured(status: str, width: int = 0) -> str:
    return click.style(one_line(status).ljust(width), fg=_COLOURS.get(status))


def local_time(moment: str | None) -> str | None:
    return moment and f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}"


def counted(count: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def say(line: str) -> None:
    click.echo(one_line(line))


def note(line: str) -> None:
    """Prints a line to standard error, so that a script does not read it as output."""
    click.echo(one_line(line), err=True)


def heading(line: str) -> None:
    click.secho(f"\n{one_line(line)}", bold=True)


def _printable(text: str) -> str:
    return _escaped(rf"\x00-\x08\x0b-\x1f{_BEYOND_ASCII}", text.replace("\r\n", "\n"))


def block(text: str) -> None:
    click.echo(_printable(text))


def json_text(text: str) -> None:
    click.echo((_escaped(_BEYOND_ASCII, text) if sys.stdout.isatty() else text).encode(errors="backslashreplace"))


def exact_bytes(data: bytes, file: IO[bytes]) -> None:
    """Writes the bytes as they are, unless the file is a terminal, which would obey their control characters."""
    if not file.isatty():
        file.write(data)
        return
    shown = _printable(data.decode(errors="backslashreplace")).encode()
    file.write(shown if shown.endswith(b"\n") else shown + b"\n")
    file.flush()
    if shown != data:
        note("Some bytes were changed for the terminal. A pipe or --output gets them as they are.")


def facts(rows: Mapping[str, object]) -> None:
    """Prints each label that has a value. A long value is not broken, so that it can be copied."""
    shown = {label: value for label, value in rows.items() if value not in (None, "")}
    width = max(map(len, shown), default=0)
    for label, value in shown.items():
        text = coloured(str(value)) if label == "Status" else one_line(value)
        click.echo(f"{click.style(label.ljust(width), bold=True)}  {text}")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*map(_cell, columns, row))
    console = Console(width=_TABLE_WIDTH)
    with console.capture() as capture:
        console.print(grid)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))


def _cell(column: str, value: object) -> Text:
    from rich.text import Text

    text = "-" if value in (None, "") else one_line(value)
    return Text(text, _COLOURS.get(text, "") if column in ("STATUS", "DELIVERY") else "")


@contextmanager
def progress(label: str, *, or_lines: bool = False) -> Iterator[Callable[[str], None]]:
    """Shows a spinner if standard error is a terminal. Yields a function that changes its label.

    With `or_lines`, any other standard error gets a line for each change.
    """
    if not sys.stderr.isatty():
        yield lru_cache(1)(note) if or_lines else lambda _: None  # The cache drops a line that repeats the last.
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("dots", _cell("", label))
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=10):
        yield lambda text: spinner.update(text=_cell("", text))
