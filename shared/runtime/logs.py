"""Writes one log line for each event, as JSON or, on a terminal, as text. No line holds a secret or a payload."""

from __future__ import annotations

import asyncio
import atexit
import logging
import select
import sys
import time
import traceback
from contextlib import suppress
from functools import lru_cache
from typing import Any

import asyncpg
import msgspec
import structlog
from structlog.typing import EventDict

from shared.settings import Settings

_encode = msgspec.json.Encoder(enc_hook=repr).encode


class _Output:
    """Buffers the lines of one iteration of the event loop.

    Writes are kept under PIPE_BUF, so that the lines of processes that share a pipe do not interleave.
    """

    def __init__(self) -> None:
        self._lines = bytearray()

    def write(self, line: bytes) -> None:
        if len(self._lines) + len(line) >= select.PIPE_BUF:
            self.flush()
        first = not self._lines
        self._lines += line + b"\n"
        if first:
            try:
                asyncio.get_running_loop().call_soon(self.flush)
            except RuntimeError:
                self.flush()

    def flush(self) -> None:
        lines, self._lines = self._lines, bytearray()
        with suppress(OSError, ValueError):  # A closed terminal must not stop deliveries.
            sys.stderr.buffer.write(lines)
            sys.stderr.buffer.flush()

    debug = info = warning = error = critical = write


class _LibraryLogs(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        # Only the first line is logged, because asyncio's later lines show objects and their contents.
        event = record.getMessage().partition("\n")[0]
        structlog.get_logger().warning(event, library=record.name, exc_info=error)


def _describe_exception(_: Any, __: str, event: EventDict) -> EventDict:
    """Logs an exception's type and traceback. The message is logged only for types that never quote a payload."""
    if error := event.pop("exc_info", None):
        error = error if isinstance(error, BaseException) else sys.exception()
        event["exception"] = type(error).__name__
        if isinstance(error, OSError | asyncpg.SyntaxOrAccessError | asyncpg.IntegrityConstraintViolationError):
            event["cause"] = str(error).partition("\n")[0]
        frames = traceback.extract_tb(error.__traceback__ if error else None)[-8:]
        event["traceback"] = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    return event


@lru_cache(1)
def _second(unix_time: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(unix_time))


def configure_logs(settings: Settings, role: str) -> None:
    output = _Output()
    atexit.register(output.flush)
    console = structlog.dev.ConsoleRenderer(sort_keys=False, pad_event_to=20) if sys.stderr.isatty() else None

    def render(logger: Any, level: str, event: EventDict) -> bytes:
        second, millisecond = divmod(time.time_ns() // 1_000_000, 1000)
        line = {"timestamp": f"{_second(second)}.{millisecond:03}Z", "level": level, "role": role, **event}
        return console(logger, level, line).encode(errors="replace") if console else _encode(line)

    structlog.configure(
        processors=[_describe_exception, render],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=lambda *_: output,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLogs()], force=True)
    # ReconnectingChannel already logs each of aiormq's failures, once and with the cause.
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)
