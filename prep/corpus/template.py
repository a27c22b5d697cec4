"""`prep.init`: writing a first `prep.toml`."""

import inspect
import json
import os
import textwrap
import tomllib
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from prep import locations, options, registry
from prep.corpus.run import FILE
from prep.errors import PrepError
from prep.locations import Location
from prep.store.folder import LocalFolder

_HEAD = """\
# The stores that `prep build` makes. Keys are the options of `prep run RECIPE`, with _ for -.
# Paths start at this file's folder, and may use environment variables, and $name for the store's name.
# A store goes to data/stores/$name.zarr, and its manifest to manifests/$name.json. Commit those with this file.

[defaults]
# max_side = 1024
"""
_EXAMPLE = """
# [store.indoor]
# recipe = "tum"                # by default, the store's name
# raw = ["downloads/rgbd_dataset_freiburg1_xyz.tgz"]
# exclude = "bad.txt"           # ids and scenes to leave out
"""


def _of_preset(preset: str) -> list[str]:
    """The recipes whose stores the curriculum of this name trains on."""
    found = {each.name.removesuffix(".toml"): each for each in (resources.files("prep") / "training").iterdir()}
    presets = {name: file for name, file in found.items() if file.name.endswith(".toml")}
    if preset not in presets:
        raise PrepError(f"There is no preset {preset!r}. Choose {', '.join(presets)}, or give none.")
    stages = tomllib.loads(presets[preset].read_text())["stage"]
    return list(dict.fromkeys(store["name"] for stage in stages for store in stage["store"]))


def _table(name: str) -> Iterator[str]:
    recipe = registry.find(name)
    yield f"\n[store.{name}]"
    yield from textwrap.wrap(recipe.download_help(), 120, initial_indent="# ", subsequent_indent="# ")
    yield f'raw = ["{"$PREP_DATA" if os.environ.get("PREP_DATA") else "data"}/raw/{name}"]'
    usual: dict[str, Any] = {each.name: each.default for each in options.settings(recipe)}
    if inspect.Parameter.empty not in usual.values() and recipe().mask_classes():
        yield "masks = true"
    yield from (
        f"# {key} = {json.dumps(value)}" for key, value in usual.items() if isinstance(value, str | int | float)
    )


def init(preset: str | None = None, *, file: Location = FILE, overwrite: bool = False) -> Path:
    """Write a corpus file, as `prep init` does, and give its path.

    The `preset` "viut" has the ten datasets of the default curriculum. Without one, the file has a store for each
    download in `data/raw`.
    """
    path = Path(file).expanduser()
    downloaded = (name for name in registry.names() if (path.parent / locations.default_raw(name)).exists())
    names = _of_preset(preset) if preset else list(downloaded)
    if path.is_dir() or (path.exists() and not overwrite):
        raise PrepError(f"{path} exists. Give --file another name, or --overwrite to replace it.")
    text = _HEAD + ("".join(f"{line}\n" for name in names for line in _table(name)) or _EXAMPLE)
    path.parent.mkdir(parents=True, exist_ok=True)
    LocalFolder(str(path.parent.absolute())).write(path.name, text.encode())
    return path
