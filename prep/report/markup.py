"""The pieces of a self-contained page. All text is escaped here, and nowhere else."""

import base64
import os
from collections.abc import Iterable, Mapping
from html import escape
from importlib import resources
from pathlib import Path

import simplejpeg

from prep import units
from prep.errors import PrepError
from prep.kinds.drawing import PALETTE, Panel
from prep.manifest.statistics import EDGES

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def text(tag: str, content: str, style: str = "") -> str:
    return f'<{tag} class="{style}">{escape(units.printable(content))}</{tag}>'


def figure(panel: Panel) -> str:
    height, width, _ = panel.image.shape
    data = base64.b64encode(simplejpeg.encode_jpeg(panel.image.copy(), 85, colorsubsampling="444")).decode()
    bar = f'<div class="bar"></div><div class="ticks">{"".join(text("span", tick) for tick in panel.ticks)}</div>'
    key = "".join(
        f'<span class="key"><i style="background:rgb{rgb}"></i>{escape(name)}</span>' for rgb, name in panel.key
    )
    title = escape(panel.title)
    return (
        f'<figure><img src="data:image/jpeg;base64,{data}" width="{width}" height="{height}" alt="{title}">'
        f"{bar if panel.ticks else ''}<figcaption>{title}{key}</figcaption></figure>"
    )


def gallery(panels: Iterable[Panel]) -> str:
    return f'<div class="gallery">{"".join(map(figure, panels))}</div>'


def card(id: str, details: str, warning: str, body: str) -> str:
    flag = text("p", warning, "warning") if warning else ""
    return f"<article><header>{text('h3', id)}{text('span', details, 'details')}</header>{flag}{body}</article>"


def histogram(counts: Mapping[str, int], metric: bool) -> str:
    """A bar chart of depth. `counts` is the manifest's: by each bin's lower edge."""
    by_edge = {float(edge): count for edge, count in counts.items()}
    if not by_edge:
        return ""
    edges = [edge for edge in EDGES if min(by_edge) <= edge <= max(by_edge)]
    total, tallest, bins = sum(by_edge.values()), max(by_edge.values()), []
    for position, edge in enumerate(edges):
        count, label = by_edge.get(edge, 0), units.distance(edge, metric)
        shown = label if position % -(-len(edges) // 6) == 0 else ""
        height = max(count / tallest, 0.01 * bool(count))
        bins.append(
            f'<div title="from {label}: {count / total:.2%}"><b style="height:{height:.1%}"></b>'
            f"<span>{shown}</span></div>"
        )
    caption = (
        f"Pixels by {'depth in metres' if metric else 'relative depth'}. The tallest bar holds {tallest / total:.0%}."
    )
    return f'<figure><div class="histogram">{"".join(bins)}</div><figcaption>{caption}</figcaption></figure>'


def check_destination(path: Path) -> None:
    if os.path.exists(path) and (
        path.is_dir() or (path.stat().st_size and path.suffix.lower() not in (".html", ".htm"))
    ):
        raise PrepError(f"--html {path} exists, and is not a page. Give the name of an .html file.")


def write(path: Path, title: str, sections: Mapping[str, str]) -> None:
    """Write a page. `sections` are markup, by their headings."""
    style = (resources.files(__package__) / "page.css").read_text()
    stops = ",".join(f"rgb{tuple(colour)}" for colour in PALETTE[::17].tolist())
    links = "".join(f'<a href="#s{number}">{escape(name)}</a>' for number, name in enumerate(sections))
    body = "".join(
        f'<section id="s{n}">{text("h2", name)}{part}</section>' for n, (name, part) in enumerate(sections.items())
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"{text('title', title)}<style>{style}.bar{{background:linear-gradient(90deg,{stops})}}</style></head>"
        f"<body>{text('h1', title)}{f'<nav>{links}</nav>' if len(sections) > 1 else ''}{body}</body></html>",
        "utf-8",
    )
