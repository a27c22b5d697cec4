"""The viewer's pages: the overview, a store's summary, its grid, and one sample."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from prep import locations, units
from prep.errors import PrepError
from prep.fields import Array, decoded_name
from prep.geometry import resample
from prep.manifest import changes
from prep.places import SPLITS
from prep.report import histogram, markup
from prep.report.pictures import PHOTO
from prep.store import inventory, metadata
from prep.store.reader import finished
from prep.viewing import cloud
from prep.viewing.request import PREVIEW, TILE, Request
from prep.viewing.samples import Query, SampleTable
from prep.viewing.state import Served, layers

PAGE = 48
_MOST_SCENES = 2000
_STEPS = (1, 2, 5, 10, 30)


def _render(request: Request, template: str, **context: Any) -> str:
    return markup.render(f"viewing/{template}.html", request=request, names=list(request.stores.by_name), **context)


def error(request: Request, message: str) -> str:
    return _render(request, "error", message=message)


def overview(request: Request) -> str:
    """All stores side by side. It reads only their summaries."""
    rows = []
    for served in request.stores.by_name.values():
        row: dict[str, Any] = {"name": served.name, "generated": locations.is_generated(served.location)}
        try:
            folder = finished(served.location)[0]
            summary, size = metadata.read_summary(folder), sum(file.size for file in inventory.read(folder).values())
            rows.append(
                row | {"summary": summary, "size": size, "fields": sorted({*map(decoded_name, summary.fields)})}
            )
        except PrepError as problem:
            rows.append(row | {"problem": str(problem)})
    summaries = [row["summary"] for row in rows if "summary" in row]
    charts = {row["name"]: histogram.chart(row["summary"], summaries) for row in rows if "summary" in row}
    return _render(request, "overview", rows=rows, charts=charts, splits=SPLITS)


def home(request: Request) -> str:
    return overview(request) if len(request.stores.by_name) > 1 else grid(request)


def summary(request: Request) -> str:
    store = request.table(fresh=True).store
    return _render(
        request, "summary", facts=store.describe(), chart=histogram.chart(metadata.read_summary(store.folder))
    )


def _rows(request: Request, table: SampleTable, other: SampleTable | None, marked: list[str]) -> Array:
    """The rows that the request's filters and order give."""
    query = Query(**{field.name: request.get(field.name) for field in dataclasses.fields(Query)})
    if query.order not in ("", "ascending", "descending"):
        raise PrepError(f"The order {query.order!r} is neither ascending nor descending.")
    if query.only in ("marked", "warnings"):
        return table.rows(query, table.among(marked) if query.only == "marked" else table.with_warnings())
    return table.rows(query, table.changes(other)[1].get(query.only) if other else None)


def _common(request: Request, marked: list[str]) -> dict[str, Any]:
    served = request.served
    command = f"prep exclude {units.path(served.location)} {units.path(served.marks.path)}"
    return {"marked": set(marked), "command": command, "generated": locations.is_generated(served.location)}


def grid(request: Request) -> str:
    table, other, marked = request.table(fresh=True), request.other(fresh=True), request.served.marks.read()
    rows, sort = _rows(request, table, other, marked), request.get("sort")
    pages = max(1, -(-len(rows) // PAGE))
    page = min(max(request.number("page", 1), 1), pages)
    difference, kinds = table.changes(other) if other else (None, {})
    tiles = [
        table.table.slice(row, 1).to_pylist()[0]
        | {"score": table.scores[sort][row].as_py() if sort else None, "warnings": table.warnings_of(row)}
        | {"changes": [kind for kind, held in kinds.items() if held[row]]}
        for row in rows[(page - 1) * PAGE : page * PAGE].tolist()
    ]
    return _render(
        request,
        "grid",
        **_common(request, marked),
        table=table,
        tiles=tiles,
        count=len(rows),
        page=page,
        pages=pages,
        splits=SPLITS,
        scenes=table.scenes[:_MOST_SCENES].to_pylist(),
        layers=layers(table.store, bool(other)),
        difference=difference,
        lines=list(changes.lines(difference)) if difference is not None else [],
    )


def neighbours(table: SampleTable, id: str, step: int) -> tuple[str, ...]:
    """The frames of a sample's scene that are a multiple of `step` away, the nearest first."""
    row = table.row_of(id)
    rows = (row + side * step * n for n in range(1, 2 * cloud.FRAMES) for side in (1, -1))
    return tuple(table.id_at(each) for each in rows if each in table.scene_of(row))


def _pane(request: Request, served: Served, other: Served | None, layer: str) -> dict[str, Any]:
    """One store's side of a sample's page. What cannot be drawn is told there, and leaves the rest as it is."""
    table, id, stores = served.table(), request.get("id"), request.stores
    pane: dict[str, Any] = {"name": served.name, "problem": "", "panel": None, "stage": None, "numbers": [], "ids": []}
    try:
        pane["scores"] = {}
        pane["scores"], store, sample = table.scores_of(table.row_of(id)), table.store, stores.sample(table.store, id)
        where = {"store": served.name, "id": id, "before": other.name if other else ""}
        if request.get("cloud"):
            step = request.number("cloud", 1)
            points = stores.cloud(store, id, neighbours(table, id, step))
            stage = {
                "points": request.url("points", **where, cloud=step),
                "depth": points.depth,
                "colours": cloud.COLOURS,
            }
            return pane | {"stage": stage, "ids": list(zip(cloud.COLOURS, points.ids, strict=False))}
        height, width = sample.size
        stage = {
            "width": width,
            "height": height,
            "tile": TILE * (resample.fitted(sample.size, PREVIEW) != sample.size),
        }
        stage["pictures"], pane["stage"] = [request.picture(served.name, "", id=id, layer=PHOTO)], stage
        stage["pixel"] = request.url("pixel", **where, layer=layer)
        pane["numbers"] = [sample.numbers(name) for name in sample.names if not store.types[name].per_pixel]
        if layer != PHOTO:
            pane["panel"] = stores.panel(store, other.table().store if other else None, id, layer, PREVIEW)
            stage["pictures"].append(request.picture(**where, layer=layer))
    except PrepError as problem:
        pane["problem"] = str(problem)
    return pane


def _steps(table: SampleTable, row: int, rows: Array) -> Iterator[tuple[str, str]]:
    """The samples that the keys lead to: along the scene, and along the grid."""
    scene, places = table.scene_of(row), np.flatnonzero(rows == row).tolist()
    for name, side in (("previous", -1), ("next", 1)):
        if row + side in scene:
            yield f"{name} frame", table.id_at(row + side)
        if places and 0 <= places[0] + side < len(rows):
            yield f"{name} in grid", table.id_at(rows[places[0] + side])


def sample(request: Request) -> str:
    table, other, marked = request.table(fresh=True), request.other(fresh=True), request.served.marks.read()
    row, rows = table.row_of(request.get("id")), _rows(request, table, other, marked)
    offered, held = layers(table.store, bool(other)), table.store.fields_of(request.get("id"))
    first = next((name for name in offered if name.partition(".")[0] in {*held} - {PHOTO}), PHOTO)
    layer = request.layer(offered, first)
    before = request.stores[request.get("before")] if other else None
    panes = [_pane(request, request.served, before, layer)]
    if before:
        panes.insert(0, _pane(request, before, request.served, layer.removesuffix(".changes")))
    place = np.flatnonzero(rows == row)
    return _render(
        request,
        "sample",
        **_common(request, marked),
        labels=table.table.slice(row, 1).to_pylist()[0],
        frame=(row - table.scene_of(row).start + 1, len(table.scene_of(row))),
        page=int(place[0]) // PAGE + 1 if place.size else 1,
        steps=dict(_steps(table, row, rows)),
        warnings=table.warnings_of(row),
        layers=offered,
        layer=layer,
        panes=panes,
        strides=_STEPS,
    )
