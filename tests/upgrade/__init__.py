"""Fills a released Fanpost, and opens its data directory with today's code.

Each case is a generator. It runs against the release until its `yield`, and against today's code after it.
"""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{module}" for module in ("backlog", "history", "settings")))
