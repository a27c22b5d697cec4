"""Reports of several stores and models as one table: text, JSON, CSV, Markdown or LaTeX."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from prep import units
from prep.errors import PrepError
from prep.evaluation import wording
from prep.evaluation.metrics import METRICS
from prep.evaluation.report import Report, shown

type Reports = Mapping[tuple[str, str], Report]

PER_IMAGE = ("store", "model", "id", "scene", "left_out", "pixels", *METRICS, "scale", "shift")
_BRIEF = ("rel", "delta1", "whdr")
_GROUPS = (("samples", "protocol"), ("truth",), ("left out", "crop"), ("predictions", "alignment", "depth cap"))
_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    char: f"\\text{name}{{}}"
    for char, name in zip("\\~^<>|", ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar"), strict=True)
}


def check_metrics(metrics: Sequence[str] | None) -> None:
    if unknown := [name for name in metrics or () if name not in METRICS]:
        raise PrepError(f"--metrics has {unknown[0]!r}, which is none of {','.join(METRICS)}.")


def _columns(reports: Iterable[Report], metrics: Sequence[str] | None) -> list[str]:
    held = {name for report in reports for name in report.means}
    return [name for name in dict.fromkeys(metrics or METRICS) if name in held]


def _sentences(described: Mapping[str, str], headings: Sequence[str]) -> str:
    return " ".join(f"{name.capitalize()}: {described[name]}." for name in headings if name in described)


def _footnotes(reports: Reports) -> Iterator[str]:
    """For each store, how it was scored. What holds for only some of its models names them."""
    for store in dict.fromkeys(store for store, _ in reports):
        own = {model: report for (name, model), report in reports.items() if name == store}
        said: dict[str, list[str]] = {}
        for model, report in own.items():
            described = report.described()
            sentences = [
                *filter(None, (_sentences(described, headings) for headings in _GROUPS)),
                *report.notes,
                *(f"Not scored: {sentence}" for sentence in report.unscored()),
            ]
            for sentence in sentences:
                said.setdefault(sentence, []).append(model)
        for sentence, models in said.items():
            yield units.one_line(f"({', '.join([store, *models * (len(models) < len(own))])}) {sentence}")


def _text(reports: Reports, metrics: Sequence[str] | None) -> str:
    columns = _columns(reports.values(), metrics)
    rows = [["store", "model", "alignment", "images", *(METRICS[name].heading for name in columns)]]
    for (store, model), report in reports.items():
        labels = [
            units.one_line(store),
            units.one_line(model) + " *" * bool(report.departures),
            wording.alignment(report.scorer),
        ]
        means = (shown(name, report.means[name]) if name in report.means else "-" for name in columns)
        rows.append([*labels, f"{report.images:,}", *means])
        for end, label in enumerate(("from", "to") if report.intervals else ()):
            ends = (shown(name, report.intervals[name][end]) if name in report.intervals else "" for name in columns)
            rows.append(["", "", "", label, *ends])
    return "\n".join([*units.table(rows, 3), "", _legend(reports, "*"), *_footnotes(reports)])


def _legend(reports: Reports, mark: str) -> str:
    marked = any(report.departures for report in reports.values())
    intervals = ", with 95% intervals from resampling scenes" * any(report.intervals for report in reports.values())
    return f"Means over images{intervals}." + f" {mark} Not comparable with published figures: see below." * marked


def to_json(reports: Reports) -> dict[str, Any]:
    return {"results": [{"name": store, "model": model} | each.to_json() for (store, model), each in reports.items()]}


def _as_csv(heads: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    writer = csv.DictWriter(out := io.StringIO(), heads, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for row in rows:
        texts = {
            name: re.sub(r"^(?=\s*[=+\-@])", "'", units.one_line(v)) for name, v in row.items() if isinstance(v, str)
        }
        writer.writerow({**row, **texts})
    return out.getvalue()


def _csv(reports: Reports, metrics: Sequence[str] | None) -> str:
    rows = []
    for (store, model), report in reports.items():
        row: dict[str, Any] = {"store": store, "model": model, "protocol": report.protocol.name or "plain"}
        row |= {"truth": report.protocol.truth, "alignment": wording.alignment(report.scorer), "images": report.images}
        for name in _columns(reports.values(), metrics):
            low, high = report.intervals.get(name, (None, None))
            row |= {name: report.means.get(name), f"{name}_low": low, f"{name}_high": high}
        rows.append(row | {"predictions": report.source, "notes": " ".join([*report.notes, *report.unscored()])})
    return _as_csv(list(rows[0]), rows).rstrip("\n")


def per_image(reports: Reports) -> str:
    """CSV with a row for each image, also for those that were left out."""
    rows: list[dict[str, Any]] = []
    for (store, model), report in reports.items():
        left_out = ({"id": id, "left_out": reason} for reason, ids in report.left_out.items() for id in ids)
        rows += ({"store": store, "model": model} | row for row in (*report.per_image(), *left_out))
    return _as_csv(PER_IMAGE, rows)


class Cell(NamedTuple):
    """A figure of a paper's table, with the ends of its interval."""

    mean: str
    ends: Sequence[str]
    is_best: bool
    departs: bool


def _as_in_papers(
    reports: Reports, metrics: Sequence[str] | None, show: Callable[[Cell], str]
) -> tuple[dict[str, list[str]], list[tuple[str, str, list[str]]]]:
    """Each store's columns, and a row of cells for each model, with its name and its alignment first."""
    stores, models = (list(dict.fromkeys(names)) for names in zip(*reports, strict=True))
    metrics = metrics or (_BRIEF if len(stores) > 1 else None)
    groups = {store: _columns((reports[store, model] for model in models), metrics) for store in stores}
    rows: dict[str, list[str]] = {model: [] for model in models}
    for store, columns in groups.items():
        for name in columns:
            means = {m: shown(name, r.means[name]) for m in models if name in (r := reports[store, m]).means}
            best = (max if METRICS[name].higher_is_better else min)(means.values(), key=float)
            # A fit or a cap helps, so only models that have the same compete.
            scorers = [reports[store, model].scorer for model in means]
            compete = len(means) > 1 and len({(wording.alignment(each), each.protocol) for each in scorers}) == 1
            for model, row in rows.items():
                report = reports[store, model]
                ends = [shown(name, end) for end in report.intervals.get(name, ())]
                cell = Cell(means.get(model, "-"), ends, compete and means.get(model) == best, bool(report.departures))
                row.append(show(cell))
    named = []
    for model, row in rows.items():
        scorers = [report.scorer for store in stores if (report := reports[store, model]).errors]
        named.append((model, " / ".join(dict.fromkeys(map(wording.alignment, scorers))) or "none", row))
    return {store: columns for store, columns in groups.items() if columns}, named


def _markdown(reports: Reports, metrics: Sequence[str] | None) -> str:
    def show(cell: Cell) -> str:
        interval = f" ({' to '.join(cell.ends)})" if cell.ends else ""
        return (f"**{cell.mean}**" if cell.is_best else cell.mean) + "†" * cell.departs + interval

    groups, rows = _as_in_papers(reports, metrics, show)
    heads = [
        units.markdown(f"{store} {METRICS[name].heading}") for store, columns in groups.items() for name in columns
    ]
    table = [["model", "alignment", *heads], ["---"] * 2 + ["---:"] * len(heads)]
    table += ([units.markdown(model), alignment, *cells] for model, alignment, cells in rows)
    notes = (f"- {units.markdown(note)}" for note in _footnotes(reports))
    return "\n".join([*(f"| {' | '.join(row)} |" for row in table), "", _legend(reports, "†"), "", *notes])


def _latex(reports: Reports, metrics: Sequence[str] | None) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in units.one_line(text))

    def heading(name: str) -> str:
        words = re.sub(r"^d(\d)", r"$\\delta_\1$", escaped(METRICS[name].heading))
        return words + (r"$\uparrow$" if METRICS[name].higher_is_better else r"$\downarrow$")

    def show(cell: Cell) -> str:
        interval = rf" {{\tiny[{', '.join(cell.ends)}]}}" if cell.ends else ""
        return (rf"\textbf{{{cell.mean}}}" if cell.is_best else cell.mean) + r"$^\dagger$" * cell.departs + interval

    groups, rows = _as_in_papers(reports, metrics, show)
    heads = [heading(name) for columns in groups.values() for name in columns]
    spans = (rf"\multicolumn{{{len(columns)}}}{{c}}{{{escaped(store)}}}" for store, columns in groups.items())
    # In braces, or a name that starts with [ or * would be read as part of the line break before it.
    body = ([f"{{{escaped(model)}}}", alignment, *cells] for model, alignment, cells in rows)
    top, second, *lines = (
        " & ".join(row) + r" \\" for row in (["", "", *spans], ["Model", "Alignment", *heads], *body)
    )
    notes = (f"% {note}" for note in (_legend(reports, "Dagger:"), *_footnotes(reports)))
    dagger = (
        rf"\multicolumn{{{len(heads) + 2}}}{{l}}{{\footnotesize $^\dagger$ Not comparable with published figures.}}"
    )
    end = [r"\bottomrule", *[dagger] * any(report.departures for report in reports.values()), r"\end{tabular}"]
    start = rf"\begin{{tabular}}{{ll{'c' * len(heads)}}}"
    return "\n".join([start, r"\toprule", top, second, r"\midrule", *lines, *end, *notes])


def write(reports: Reports, format: str, metrics: Sequence[str] | None) -> str:
    check_metrics(metrics)
    if not _columns(reports.values(), metrics):
        raise PrepError(f"The stores give none of --metrics, but only {','.join(_columns(reports.values(), None))}.")
    if format == "json":
        return json.dumps(to_json(reports))
    if not (writer := {"text": _text, "csv": _csv, "markdown": _markdown, "latex": _latex}.get(format)):
        raise PrepError(f"--format is text, json, csv, markdown or latex, not {format!r}.")
    return writer(reports, metrics)
