"""Serves the dashboard's static files."""

from __future__ import annotations

from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

_STATIC = Path(__file__).parent / "static"
# The machine's own table of types may call a module text/plain, which browsers refuse to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # After an upgrade, old modules must not meet new ones.
}


class _File(NamedTuple):
    body: bytes
    content_type: str
    etag: str


def _read(path: Path) -> _File:
    body = path.read_bytes()
    return _File(body, _TYPES[path.suffix], sha256(body).hexdigest()[:20])


def dashboard_routes() -> list[web.AbstractRouteDef]:
    """The files are read once, so no path in a request ever reaches the file system."""
    files = {path.relative_to(_STATIC).as_posix(): _read(path) for path in _STATIC.rglob("*") if path.suffix in _TYPES}

    async def serve(request: web.Request) -> web.Response:
        if not (file := files.get(request.match_info.get("name", "icon.svg") or "index.html")):
            raise web.HTTPNotFound
        headers = _HEADERS | {"ETag": f'"{file.etag}"'}
        if any(tag.value == file.etag for tag in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        return web.Response(body=file.body, content_type=file.content_type, charset="utf-8", headers=headers)

    async def redirect(_: web.Request) -> web.Response:
        # Relative, so that it also holds behind a proxy that adds a path prefix.
        return web.Response(status=302, headers={"Location": "ui/"})

    return [
        web.get("/", redirect),
        web.get("/ui", redirect),
        web.get("/favicon.ico", serve),
        web.get("/ui/{name:.*}", serve),
    ]
