"""The viewer's page of one sample: its pictures or its point cloud, alone or beside another store's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from prep import units
from prep.checking import kept
from prep.errors import PrepError
from prep.fields import Array
from prep.kinds.drawing import Panel
from prep.report.pictures import PHOTO
from prep.viewing import cloud, pages
from prep.viewing.request import PREVIEW, TILE, Request
from prep.viewing.samples import SampleTable
from prep.viewing.state import CHANGES, Served

_STRIDES = (1, 2, 5, 10, 30)


@dataclass
class Pane:
    """One store's side of the page. `stage` is what the page's script needs to draw it.

    `extent` and `frames` describe a point cloud.
    """

    name: str
    problem: str = ""
    extent: str = ""
    scores: dict[str, Any] = field(default_factory=dict)
    numbers: list[str] = field(default_factory=list)
    stage: dict[str, Any] = field(default_factory=dict)
    panel: Panel | None = None
    frames: list[tuple[tuple[int, int, int], str]] = field(default_factory=list)


def cloud_of(request: Request, table: SampleTable) -> cloud.Cloud:
    """The cloud of the request's sample, with the frames of its scene that are a multiple of `cloud` away."""
    frames, stride = table.frames_of(row := table.row_of(request.get("id"))), max(1, request.number("cloud", 1))
    at = int(frames.searchsorted(row))
    places = (at + side * stride * n for n in range(1, 2 * cloud.FRAMES) for side in (1, -1))
    neighbours = tuple(table.id_at(frames[place]) for place in places if 0 <= place < len(frames))
    return request.stores.cloud(table.store, request.get("id"), neighbours)


def _add_cloud(pane: Pane, request: Request, table: SampleTable) -> None:
    found = cloud_of(request, table)
    url = request.data("points", pane.name, id=request.get("id"), cloud=request.get("cloud"))
    pane.stage = {"points": url, "centre": found.centre, "radius": found.radius, "colours": cloud.COLOURS}
    pane.extent = units.distance(2 * found.radius, kept.is_metric(table.store))
    pane.frames = list(zip(cloud.COLOURS, found.ids, strict=False))


def _add_pictures(pane: Pane, request: Request, table: SampleTable, other: Served | None, layer: str) -> None:
    store, id = table.store, request.get("id")
    sample, pictures = request.stores.sample(store, id), [request.data("picture", pane.name, id=id, layer=PHOTO)]
    (height, width), pixel = sample.size, request.data("pixel", pane.name, id=id, layer=layer)
    tile = TILE if max(height, width) > PREVIEW else 0
    pane.stage = {"width": width, "height": height, "tile": tile, "pictures": pictures, "pixel": pixel}
    pane.numbers = [sample.numbers(name) for name in sample.names if not store.types[name].per_pixel]
    if layer != PHOTO:
        pane.panel = request.stores.panel(store, other.table().store if other else None, id, layer, PREVIEW)
        pictures.append(request.data("picture", pane.name, other.name if other else "", id=id, layer=layer))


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


def _steps(table: SampleTable, row: int, orders: dict[str, tuple[Array, int]]) -> Iterator[tuple[str, str]]:
    """The ids before and after a sample in each order, which is some rows and the number of them that precede it."""
    for name, (rows, before) in orders.items():
        after = rows[before : before + 2]
        for side, some in (("previous", rows[:before][-1:]), ("next", after[after != row][:1])):
            yield from ((f"{side} {name}", table.id_at(each)) for each in some)


def sample(request: Request) -> str:
    browsing, id = pages.Browsing(request), request.get("id")
    table, offered = browsing.table, browsing.layers
    frames, held = table.frames_of(row := table.row_of(id)), {*table.store.fields_of(id)} - {PHOTO}
    layer = request.layer(offered, next((name for name in offered if name in held), PHOTO))
    before = request.stores[request.get("before")] if browsing.other else None
    panes = [_pane(request, before, request.served, layer.removesuffix(f".{CHANGES}"))] if before else []
    frame, place = int(frames.searchsorted(row)), table.before(row, request.query, browsing.rows)
    return pages.render(
        request,
        "sample",
        **browsing.context,
        sample=browsing.about(row),
        frame=(frame + 1, len(frames)),
        page=place // pages.PAGE + 1,
        steps=dict(_steps(table, row, {"frame": (frames, frame), "in grid": (browsing.rows, place)})),
        layer=layer,
        panes=[*panes, _pane(request, request.served, before, layer)],
        strides=_STRIDES,
    )
