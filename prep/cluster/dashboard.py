"""The dashboard: prep's own page, and Dask's pages, which load on the first visit since Bokeh is slow to import."""

import asyncio
from collections.abc import Callable, Iterable
from importlib import import_module, resources
from typing import Any

from tornado import web

from prep.cluster.progress import Board, Meter
from prep.cluster.roster import Worker
from prep.units import printable

PAGE = "prep"


def _step(meter: Meter) -> dict[str, Any]:
    return {
        "store": meter.progress.store,
        "step": printable(meter.label),
        "done": meter.done,
        "total": meter.total,
        "unit": meter.unit,
        "rate": meter.rate,
        "left": meter.time_left,
        "rejected": dict(meter.rejected),
        "state": meter.note or ("running" if not meter.ended else "done" if meter.done == meter.total else "stopped"),
    }


def status(board: Board, workers: Iterable[Worker]) -> dict[str, Any]:
    """What prep's page shows. Workers in trouble come first."""
    return {
        "stores": [{"store": name, "state": state} for name, state in list(board.stores.items())],
        "steps": list(map(_step, list(board.meters))),
        "workers": [
            {"name": each.name, "host": each.host, "task": each.task, "done": each.finished, "trouble": each.trouble}
            for each in sorted(workers, key=lambda each: (not each.trouble, len(each.name), each.name))
        ],
    }


async def serve(scheduler: Any, current: Callable[[], dict[str, Any]]) -> None:
    """Add the pages to a scheduler of this process. `current` gives the `status`."""
    routes = scheduler.http_application

    class Page(web.RequestHandler):
        def get(self, as_json: str | None) -> None:
            self.set_header("Cache-Control", "no-store")
            self.write(current() if as_json else (resources.files(__package__) / "dashboard.html").read_bytes())

    class Loader(web.RequestHandler):
        async def get(self) -> None:
            dashboard = await asyncio.to_thread(import_module, "distributed.dashboard.scheduler")
            if stand_in in routes.applications:
                routes.applications.remove(stand_in)
                dashboard.template_variables(scheduler)["pages"].insert(1, PAGE)
                dashboard.connect(routes, scheduler.http_server, scheduler, prefix="/")
            self.redirect("/" + self.request.path.lstrip("/\\"))

    routes.add_application(web.Application([(rf"/{PAGE}(\.json)?", Page)]))
    routes.add_application(stand_in := web.Application([(".*", Loader)]))
    scheduler.get_task_stream()  # starts the record, so that a late visitor sees the earlier tasks
