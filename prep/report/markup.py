"""Pages from templates. The templates escape all text, and nothing else does."""

import base64
import os
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import simplejpeg
from markupsafe import Markup, escape

from prep import units
from prep.errors import PrepError
from prep.fields import Array
from prep.kinds.drawing import PALETTE

_PACKAGES = ("report", "viewing")


def jpeg(image: Array) -> bytes:
    return bytes(simplejpeg.encode_jpeg(image.copy(), 85, colorsubsampling="444"))


def _inline(image: Array) -> Markup:
    return Markup(f"data:image/jpeg;base64,{base64.b64encode(jpeg(image)).decode()}")


def _shown(value: object) -> object:
    """Names come from the data, and may hold characters that are invisible or turn the text around.

    A form must send a name back as it is, so there the filter `verbatim` only escapes it.
    """
    return units.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> jinja2.Environment:
    """A template's name starts with its package, as in `report/show.html`."""
    loaders = {name: jinja2.FileSystemLoader(Path(__file__).parents[1] / name / "templates") for name in _PACKAGES}
    environment = jinja2.Environment(
        loader=jinja2.PrefixLoader(loaders),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"inline": _inline, "verbatim": escape, "commas": "{:,}".format}
    environment.globals.update(units=units, palette=list(map(tuple, PALETTE[::17].tolist())))
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def check_destination(path: Path) -> None:
    if os.path.exists(path) and (
        path.is_dir() or (path.stat().st_size and path.suffix.lower() not in (".html", ".htm"))
    ):
        raise PrepError(f"--html {path} exists, and is not a page. Give the name of an .html file.")


def write(path: Path, template: str, **context: Any) -> None:
    page = render(template, **context)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
