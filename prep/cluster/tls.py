"""Keeps one broken TLS connection from closing the others of its thread, which are all of a scheduler's.

Python leaves a failed write in OpenSSL's queue of errors, and then blames the next read of any connection for it:
https://github.com/python/cpython/issues/148594. So a worker that died would take the run with it.
"""

import ssl
from contextlib import suppress
from functools import cache

from tornado.iostream import SSLIOStream


@cache
def isolate_connections() -> None:
    """From now on, empty the queue whenever Tornado closes a TLS connection, as it does after each error."""
    close, context = SSLIOStream.close_fd, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def close_fd(self: SSLIOStream) -> None:
        close(self)
        with suppress(ssl.SSLError):  # Python has no call for this, but does it when it refuses a cipher
            context.set_ciphers("no-such-cipher")

    SSLIOStream.close_fd = close_fd  # type: ignore[method-assign,assignment]
