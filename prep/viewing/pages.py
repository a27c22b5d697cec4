"""The viewer's pages: the overview, and a store's summary and grid."""

import dataclasses
from typing import Any

from prep import locations, units
from prep.errors import PrepError
from prep.fields import Array, decoded_name
from prep.manifest import changes
from prep.places import SPLITS
from prep.report import histogram, markup
from prep.store import inventory, metadata
from prep.store.reader import finished
from prep.viewing.request import Request
from prep.viewing.samples import Query, SampleTable
from prep.viewing.state import layers

PAGE = 48
_MOST_SCENES = 2000


def render(request: Request, template: str, **context: Any) -> str:
    return markup.render(f"viewing/{template}.html", request=request, names=list(request.stores.by_name), **context)


def error(request: Request, message: str) -> str:
    return render(request, "error", message=message)


def overview(request: Request) -> str:
    """All stores side by side. It reads only their summaries."""
    rows, summaries = list[dict[str, Any]](), {}
    for served in request.stores.by_name.values():
        row: dict[str, Any] = {"name": served.name, "generated": locations.is_generated(served.location)}
        rows.append(row)
        try:
            folder = finished(served.location)[0]
            size = sum(file.size for file in inventory.read(folder).values())
            summaries[served.name] = found = metadata.read_summary(folder)
            row.update(summary=found, size=size, fields=sorted({*map(decoded_name, found.fields)}))
        except PrepError as problem:
            row["problem"] = str(problem)
    charts = {name: histogram.chart(each, summaries.values()) for name, each in summaries.items()}
    return render(request, "overview", rows=rows, charts=charts, splits=SPLITS)


def home(request: Request) -> str:
    return overview(request) if len(request.stores.by_name) > 1 else grid(request)


def summary(request: Request) -> str:
    store = request.table(fresh=True).store
    return render(
        request, "summary", facts=store.describe(), chart=histogram.chart(metadata.read_summary(store.folder))
    )


def chosen_rows(request: Request, table: SampleTable, other: SampleTable | None, marked: list[str]) -> Array:
    """The rows that the request's filters and order give."""
    query = Query(**{field.name: request.get(field.name) for field in dataclasses.fields(Query)})
    if query.order not in ("", "ascending", "descending"):
        raise PrepError(f"The order {query.order!r} is neither ascending nor descending.")
    if query.only in ("marked", "warnings"):
        return table.rows(query, table.among(marked) if query.only == "marked" else table.with_warnings())
    return table.rows(query, table.changes(other)[1].get(query.only) if other else None)


def about_store(request: Request, marked: list[str]) -> dict[str, Any]:
    served = request.served
    command = f"prep exclude {units.path(served.location)} {units.path(served.marks.path)}"
    return {"marked": set(marked), "command": command, "generated": locations.is_generated(served.location)}


def grid(request: Request) -> str:
    table, other, marked = request.table(fresh=True), request.other(fresh=True), request.served.marks.read()
    rows, sort = chosen_rows(request, table, other, marked), request.get("sort")
    pages = max(1, -(-len(rows) // PAGE))
    page = min(max(request.number("page", 1), 1), pages)
    difference, kinds = table.changes(other) if other else (None, {})
    tiles = [
        table.labels_of(row)
        | {"score": table.scores[sort][row].as_py() if sort else None, "warnings": table.warnings_of(row)}
        | {"changes": [kind for kind, held in kinds.items() if held[row]]}
        for row in rows[(page - 1) * PAGE : page * PAGE].tolist()
    ]
    return render(
        request,
        "grid",
        **about_store(request, marked),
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
