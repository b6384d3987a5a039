"""A loopback TCP proxy that can reset its connections, or go silent as a dead network does."""

import asyncio
import socket
import struct

from yarl import URL

from tests.harness.background import run


class _End(asyncio.Protocol):
    def __init__(self, proxy, peer=None):
        self.proxy, self.peer, self.silent, self.transport = proxy, peer, proxy.silent, None

    def connection_made(self, transport):
        self.transport, self.early = transport, []
        self.proxy.ends.add(self)
        if not self.peer and not self.silent:
            self.dialling = asyncio.ensure_future(self._dial())

    async def _dial(self):
        try:
            connect = asyncio.get_running_loop().create_connection
            _, self.peer = await connect(lambda: _End(self.proxy, self), "127.0.0.1", self.proxy.target_port)
        except OSError:
            self.transport.abort()
        else:
            self.peer.transport.writelines(self.early)

    def data_received(self, data):
        if self.silent:
            self.proxy.swallowed_bytes += len(data)
        elif not self.peer:
            self.early.append(data)
        elif not self.peer.transport.is_closing():
            self.peer.transport.write(data)

    def connection_lost(self, _):
        self.proxy.ends.discard(self)
        if self.peer and not self.silent:
            self.peer.transport.close()


class Proxy:
    def __init__(self, url):
        self.target_port, self.ends, self.silent, self.swallowed_bytes = URL(url).port, set(), False, 0
        self._server = run(self._listen())
        self.url = url.replace(f":{self.target_port}/", f":{self._server.sockets[0].getsockname()[1]}/")

    async def _listen(self):
        return await asyncio.get_running_loop().create_server(lambda: _End(self), "127.0.0.1", 0)

    def silence(self):
        """Nothing passes, not even a close. Connections from before `heal` stay so for good."""
        self.silent = True
        for end in list(self.ends):
            end.silent = True

    def heal(self):
        self.silent = False

    def reset(self):
        """Answers how many sockets it reset."""

        async def reset_all():
            ends = [end for end in self.ends if not end.transport.is_closing()]
            for end in ends:
                linger = struct.pack("ii", 1, 0)
                end.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                end.transport.abort()
            return len(ends)

        return run(reset_all())

    def close(self):
        async def stop_listening():
            self._server.close()

        run(stop_listening())
        self.reset()
