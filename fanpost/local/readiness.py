"""Checks over HTTP whether a server that we started is ready."""

from __future__ import annotations

from http.client import HTTPException
from urllib.request import ProxyHandler, Request, build_opener


def responds(url: str, headers: dict[str, str] | None = None) -> bool:
    direct = build_opener(ProxyHandler({}))  # An HTTP_PROXY could not reach our loopback, and must not see passwords.
    try:
        direct.open(Request(url, headers=headers or {}), timeout=2).close()
    except (OSError, HTTPException):
        return False
    return True
