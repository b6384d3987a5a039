"""Replaces top-level fields with pseudonyms, so that a subscriber can tell people apart without knowing them."""

import hmac
import os
from typing import Any


def pseudonymize(body: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    # From the environment, since the API shows an action's config.
    key = os.environ["PSEUDONYM_KEY"].encode()
    for field in config["fields"]:
        if body.get(field) is not None:
            body[field] = hmac.digest(key, str(body[field]).encode(), "sha256").hex()[:16]
    return body
