"""Dask's dashboard, loaded when someone first opens it. Importing Bokeh takes longer than a small run."""

import asyncio
from importlib import import_module
from typing import Any

from tornado import web


async def on_first_visit(scheduler: Any) -> None:
    routes = scheduler.http_application

    class Loader(web.RequestHandler):
        async def get(self) -> None:
            dashboard = await asyncio.to_thread(import_module, "distributed.dashboard.scheduler")
            if stand_in in routes.applications:
                routes.applications.remove(stand_in)
                dashboard.connect(routes, scheduler.http_server, scheduler, prefix="/")
            self.redirect("/" + self.request.path.lstrip("/\\"))

    routes.add_application(stand_in := web.Application([(".*", Loader)]))
    scheduler.get_task_stream()  # starts the record, so that a late visitor sees the earlier tasks
