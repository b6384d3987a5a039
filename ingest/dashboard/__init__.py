"""Serves the dashboard's static files."""

from __future__ import annotations

from aiohttp import web


def dashboard_routes() -> list[web.AbstractRouteDef]:
    return []
