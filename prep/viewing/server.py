"""`prep.view`: the viewer's web server."""

import asyncio
import errno
import html
import socket
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from tornado import httpserver, netutil, web

from prep import locations, registry
from prep.errors import DamagedStore, NotFound, PrepError
from prep.locations import Location
from prep.viewing import data, pages, peers, sample_page
from prep.viewing.request import Request
from prep.viewing.state import Stores

_PORT, _THREADS = 8790, 4
_PAGES = {"": pages.home, "grid": pages.grid, "summary": pages.summary, "sample": sample_page.sample}
_DATA = {each.__name__: each for each in (data.cover, data.picture, data.pixel, data.points, data.marks)}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SCRIPTS = {f"scripts/{path.name}": path for path in Path(__file__).with_name("scripts").glob("*.js")}


def _answer(path: str, request: Request) -> data.Body:
    if path in _PAGES:
        return "text/html; charset=utf-8", _PAGES[path](request).encode()
    if path in _SCRIPTS:
        return "text/javascript; charset=utf-8", _SCRIPTS[path].read_bytes()
    if path not in _DATA:
        raise NotFound("There is no such page.")
    return _DATA[path](request)


class _Handler(web.RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        return None

    def prepare(self) -> None:
        stream = self.request.connection.stream  # type: ignore[union-attr]
        if stream not in self.settings["admitted"] and stream.socket:
            if peers.is_another_users(stream.socket.getpeername()[1], stream.socket.getsockname()[1]):
                return self._send(403, data.TEXT, b"This viewer belongs to another user of this machine.")
            self.settings["admitted"].add(stream)
        if not peers.is_local_name(self.request.host):
            return self._send(403, data.TEXT, b"Open this viewer as 127.0.0.1 or localhost, or through an SSH tunnel.")
        return None

    def _send(self, status: int, media: str, body: bytes) -> None:
        self.set_status(status)
        self.set_header("Content-Type", media)
        self.finish(body)

    async def _serve(self, work: Callable[[Request], data.Body], is_page: bool) -> None:
        parameters = {name: self.get_query_argument(name, strip=False) for name in self.request.query_arguments}
        request = Request(self.settings["stores"], parameters)
        try:
            media, body = await asyncio.get_running_loop().run_in_executor(self.settings["threads"], work, request)
        except (PrepError, OSError) as error:
            status = 404 if isinstance(error, NotFound) else 500 if isinstance(error, DamagedStore | OSError) else 400
            message = pages.error(request, str(error)) if is_page else str(error)
            return self._send(
                status, "text/html; charset=utf-8" if is_page else data.TEXT, message.encode(errors="replace")
            )
        if "version" in parameters:
            self.set_header("Cache-Control", "private, max-age=3600")
        return self._send(200, media, body)

    async def get(self, path: str) -> None:
        await self._serve(lambda request: _answer(path, request), path not in _DATA)

    async def put(self, path: str) -> None:
        """Marks come by PUT, which a browser does not let another site send."""
        if path != "marks":
            raise web.HTTPError(405)
        await self._serve(data.mark, False)


def _bound(port: int | None) -> list[socket.socket]:
    if port is not None and not 0 <= port < 1 << 16:
        raise PrepError(f"--port {port} is no port. Give one from 1024 to 65535, or 0 for any free one.")
    try:
        return netutil.bind_sockets(_PORT if port is None else port, "127.0.0.1")
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _bound(0)
        raise PrepError(f"Cannot listen on port {port}: {error.strerror}. Give another --port, or 0 for any.") from None


class Viewer:
    """A running viewer, which serves from a thread until it is closed. It can be used in a `with` statement."""

    def __init__(self, stores: Stores, port: int | None) -> None:
        sockets = _bound(port)
        self.port: int = sockets[0].getsockname()[1]
        """The port that it listens on."""
        self.url = f"http://127.0.0.1:{self.port}/"
        """The address to open in a browser."""
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        serving = self._serve(stores, sockets)
        self._thread = threading.Thread(target=self._run, args=[serving], name="prep view", daemon=True)
        self._thread.start()

    def _run(self, serving: Any) -> None:
        asyncio.run(serving, loop_factory=lambda: self._loop)

    async def _serve(self, stores: Stores, sockets: list[socket.socket]) -> None:
        with ThreadPoolExecutor(_THREADS) as threads:
            shared: dict[str, Any] = {"stores": stores, "threads": threads, "admitted": weakref.WeakSet[object]()}
            application = web.Application([("/(.*)", _Handler)], log_function=lambda handler: None, **shared)
            server = httpserver.HTTPServer(application, max_body_size=1024)
            server.add_sockets(sockets)
            await self._closing.wait()
            server.stop()
            await server.close_all_connections()

    def wait(self) -> None:
        """Block until the viewer is closed, or until Ctrl-C. A script needs this, as the viewer ends with it."""
        self._thread.join()

    def close(self) -> None:
        """Stop serving, and free the port."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<prep viewer at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.url)}" target="_blank">{html.escape(self.url)}</a>'


def view(*stores: Location, port: int | None = None, marks: Location = ".") -> Viewer:
    """Serve stores to a browser on 127.0.0.1, as `prep view` does, and return as soon as the first can be shown.

    `port` is 8790 by default, or any free one if that is taken. `marks` is the folder for the lists of marked samples.
    """
    if not stores:
        raise PrepError("Give one store or more.")
    places = {locations.real(place): place for place in map(registry.store_of, stores)}
    served = Stores(list(places.values()), Path(marks).expanduser().absolute())
    next(iter(served.by_name.values())).table()
    return Viewer(served, port)
