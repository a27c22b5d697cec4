import asyncio
import socket

import pytest
from distributed import Security
from tornado.iostream import SSLIOStream, StreamClosedError

from prep.cluster.tls import isolate_connections


def test_a_write_to_a_dead_peer_closes_no_other_connection():
    security = Security.temporary()

    async def pair():
        ours, theirs = socket.socketpair()
        server = security.get_listen_args("scheduler")["ssl_context"]
        client = security.get_connection_args("worker")["ssl_context"]
        streams = (
            SSLIOStream(server.wrap_socket(ours, server_side=True, do_handshake_on_connect=False)),
            SSLIOStream(client.wrap_socket(theirs, do_handshake_on_connect=False)),
        )
        return await asyncio.gather(*(stream.wait_for_handshake() for stream in streams))

    async def talk():
        (doomed, dead), (healthy, peer) = await pair(), await pair()
        dead.close()
        with pytest.raises(StreamClosedError):
            await doomed.write(b"lost")
        answer = healthy.read_bytes(4)
        await peer.write(b"here")
        assert await answer == b"here"
        healthy.close()
        peer.close()

    isolate_connections()
    asyncio.run(talk())
