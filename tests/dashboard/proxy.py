"""A reverse proxy that serves ingest replicas in turn, under a path prefix."""

import asyncio
from itertools import cycle

import aiohttp
from aiohttp import web

from tests.harness.background import run

PREFIX = "/tools/fanpost"
PER_CONNECTION = {"host", "connection", "content-length", "transfer-encoding"}


def forwarded(headers):
    return {name: value for name, value in headers.items() if name.lower() not in PER_CONNECTION}


class Proxy:
    """Has a gateway's `url` and `key`, so that a visitor can use it as one."""

    def __init__(self, key, *replica_urls):
        self.key, self.served = key, []
        self._replicas, self._stalled, self._released = cycle(replica_urls), None, asyncio.Event()

    def __enter__(self):
        run(self._start())
        return self

    def __exit__(self, *_):
        run(self._runner.cleanup())
        run(self._session.close())

    def stall(self, path):
        """Holds back the requests for this path until `release`."""
        self._stalled = path

    def release(self):
        async def release():
            self._released.set()

        run(release())

    async def _start(self):
        self._session = aiohttp.ClientSession(auto_decompress=False)
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}{PREFIX}"

    async def _handle(self, request):
        if not request.path.startswith(PREFIX):
            return web.Response(status=404)
        if request.path.removeprefix(PREFIX) == self._stalled:
            await self._released.wait()
        replica, path = next(self._replicas), request.raw_path.removeprefix(PREFIX)
        options = {"headers": forwarded(request.headers), "data": await request.read() or None}
        try:
            async with self._session.request(request.method, replica + path, allow_redirects=False, **options) as got:
                self.served.append((replica, path))
                return web.Response(status=got.status, headers=forwarded(got.headers), body=await got.read())
        except aiohttp.ClientError:
            return web.Response(status=502, text="Bad Gateway")
