"""The viewer's page of one sample: its pictures or its point cloud, alone or beside another store's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from prep.errors import PrepError
from prep.fields import Array
from prep.kinds.drawing import Panel
from prep.report.pictures import PHOTO
from prep.viewing import cloud, pages
from prep.viewing.request import PREVIEW, TILE, Request
from prep.viewing.samples import SampleTable
from prep.viewing.state import CHANGES, Served, layers

_STRIDES = (1, 2, 5, 10, 30)


@dataclass
class Pane:
    """One store's side of the page. `stage` is what the page's script needs to draw it, and `frames` are a cloud's."""

    name: str
    problem: str = ""
    scores: dict[str, Any] = field(default_factory=dict)
    numbers: list[str] = field(default_factory=list)
    stage: dict[str, Any] = field(default_factory=dict)
    panel: Panel | None = None
    frames: list[tuple[tuple[int, int, int], str]] = field(default_factory=list)


def cloud_of(request: Request, table: SampleTable) -> cloud.Cloud:
    """The cloud of the request's sample, with the frames of its scene that are a multiple of `cloud` away."""
    row, stride = table.row_of(request.get("id")), max(1, request.number("cloud", 1))
    rows, scene = (row + side * stride * n for n in range(1, 2 * cloud.FRAMES) for side in (1, -1)), table.scene_of(row)
    return request.stores.cloud(table.store, request.get("id"), tuple(table.id_at(n) for n in rows if n in scene))


def _add_cloud(pane: Pane, request: Request, table: SampleTable) -> None:
    found = cloud_of(request, table)
    url = request.url("points", store=pane.name, id=request.get("id"), cloud=request.get("cloud"))
    pane.stage = {"points": url, "centre": found.centre, "radius": found.radius, "colours": cloud.COLOURS}
    pane.frames = list(zip(cloud.COLOURS, found.ids, strict=False))


def _add_pictures(pane: Pane, request: Request, table: SampleTable, other: Served | None, layer: str) -> None:
    store, id = table.store, request.get("id")
    sample, pictures = request.stores.sample(store, id), [request.picture(pane.name, "", id=id, layer=PHOTO)]
    (height, width), pixel = sample.size, request.url("pixel", store=pane.name, id=id, layer=layer)
    tile = TILE if max(height, width) > PREVIEW else 0
    pane.stage = {"width": width, "height": height, "tile": tile, "pictures": pictures, "pixel": pixel}
    pane.numbers = [sample.numbers(name) for name in sample.names if not store.types[name].per_pixel]
    if layer != PHOTO:
        pane.panel = request.stores.panel(store, other.table().store if other else None, id, layer, PREVIEW)
        pictures.append(request.picture(pane.name, other.name if other else "", id=id, layer=layer))


def _pane(request: Request, served: Served, other: Served | None, layer: str) -> Pane:
    """What cannot be read or drawn is told in the pane, and leaves the rest of the page as it is."""
    pane, table = Pane(served.name), served.table()
    try:
        pane.scores = table.scores_of(table.row_of(request.get("id")))
        if request.get("cloud"):
            _add_cloud(pane, request, table)
        else:
            _add_pictures(pane, request, table, other, layer)
    except PrepError as problem:
        pane.problem = str(problem)
    return pane


def _steps(table: SampleTable, row: int, rows: Array, place: int | None) -> Iterator[tuple[str, str]]:
    """The samples that the keys lead to: along the scene, and along the grid's `rows` from this `place`."""
    for name, side in (("previous", -1), ("next", 1)):
        if row + side in table.scene_of(row):
            yield f"{name} frame", table.id_at(row + side)
        if place is not None and 0 <= place + side < len(rows):
            yield f"{name} in grid", table.id_at(rows[place + side])


def sample(request: Request) -> str:
    table, other, marked = request.table(fresh=True), request.other(fresh=True), request.served.marks.read()
    row, rows = table.row_of(request.get("id")), pages.chosen_rows(request, table, other, marked)
    offered, held = layers(table.store, bool(other)), {*table.store.fields_of(request.get("id"))} - {PHOTO}
    layer = request.layer(offered, next((name for name in offered if name in held), PHOTO))
    before = request.stores[request.get("before")] if other else None
    panes = [_pane(request, before, request.served, layer.removesuffix(f".{CHANGES}"))] if before else []
    place, scene = next(iter(np.flatnonzero(rows == row).tolist()), None), table.scene_of(row)
    return pages.render(
        request,
        "sample",
        **pages.about_store(request, marked),
        labels=table.labels_of(row),
        frame=(row - scene.start + 1, len(scene)),
        page=(place or 0) // pages.PAGE + 1,
        steps=dict(_steps(table, row, rows, place)),
        warnings=table.warnings_of(row),
        layers=offered,
        layer=layer,
        panes=[*panes, _pane(request, request.served, before, layer)],
        strides=_STRIDES,
    )
