"""One event loop on a thread of its own, so that tests can be plain functions."""

import asyncio
import threading
from functools import cache

import uvloop


@cache
def _loop():
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def begin(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


def run(coroutine, timeout_s=600):
    return begin(coroutine).result(timeout_s)
