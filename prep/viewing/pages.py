"""The viewer's pages: the overview, and a store's summary and grid."""

from typing import Any

from prep import locations, units
from prep.errors import PrepError
from prep.fields import decoded_name
from prep.manifest import changes
from prep.manifest.diff import Difference
from prep.places import SPLITS
from prep.report import histogram, markup
from prep.store import inventory, metadata
from prep.store.reader import finished
from prep.viewing.request import Request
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
        row: dict[str, Any] = {"name": served.name, "generated": False}
        rows.append(row)
        try:
            folder = finished(served.location)[0]
            size = sum(file.size for file in inventory.read(folder).values())
            summaries[served.name] = found = metadata.read_summary(folder)
            row.update(summary=found, size=size, fields=sorted({*map(decoded_name, found.fields)}))
            row["generated"] = locations.is_generated(served.location, found.digest)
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


class Browsing:
    """What the grid and a sample's page share: the stores as they are now, the marks, and the chosen `rows`."""

    def __init__(self, request: Request) -> None:
        served, only, problem = request.served, request.get("only"), ""
        self.table, self.other = request.table(fresh=True), request.other(fresh=True)
        try:
            names = served.marks.read()
        except PrepError as error:
            names, problem = [], str(error)
        self.marked = self.table.listed(names)
        self.difference: Difference | None
        self.difference, self.changes = self.table.changes(self.other) if self.other else (None, {})
        subsets = self.changes | {"marked": self.marked}
        self.rows = self.table.rows(
            request.query, self.table.among(list(self.table.warnings)) if only == "warnings" else subsets.get(only)
        )
        self.layers = layers(self.table.store, bool(self.other))
        self.context = {
            "marks": int(self.marked.sum()),
            "command": f"prep exclude {units.path(served.location)} {units.path(served.marks.path)}",
            "alert": problem,
            "generated": locations.is_generated(served.location, self.table.store.attributes.digest),
            "layers": self.layers,
        }

    def about(self, row: int) -> dict[str, Any]:
        """What both pages say of a sample."""
        found = {"marked": self.marked[row], "warnings": self.table.warnings.get(self.table.id_at(row), [])}
        return self.table.labels_of(row) | found | {"changes": [n for n, held in self.changes.items() if held[row]]}


def grid(request: Request) -> str:
    browsing, sort = Browsing(request), request.get("sort")
    table, rows, difference = browsing.table, browsing.rows, browsing.difference
    pages = max(1, -(-len(rows) // PAGE))
    page = min(max(request.number("page", 1), 1), pages)
    tiles = [
        browsing.about(row) | {"score": table.scores[sort][row].as_py() if sort else None}
        for row in rows[(page - 1) * PAGE : page * PAGE].tolist()
    ]
    return render(
        request,
        "grid",
        **browsing.context,
        table=table,
        tiles=tiles,
        count=len(rows),
        page=page,
        pages=pages,
        splits=SPLITS,
        scenes=table.scenes[:_MOST_SCENES].to_pylist(),
        difference=difference,
        lines=list(changes.lines(difference)) if difference is not None else [],
    )
