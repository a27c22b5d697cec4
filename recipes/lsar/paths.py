"""Where the files of LandscapeAR's two layouts lie."""

from functools import partial

from prep.errors import PrepError
from prep.source import File, Source

# A scene is the innermost folder named like an official archive, or else the one that holds the renderer's output.
_OFFICIAL = r"(?:(?:alps_[a-z_]+|andes_huascaran)_-?\d[^/]*|(?:yosemite|nepal)(?:_publish)?)(?=/)"
_OTHER = rf"/(?!{_OFFICIAL})[^/]+"
# Anyone may call a folder yosemite or nepal. As --raw itself, at which the matched path starts, it is surely the scene
# only if no folder in it could be one.
_SURE = rf"(?:(?<!\A/)|(?!(?:yosemite|nepal)/(?!real$|export/))){_OFFICIAL}"
_OUTPUT = f"(?:/export)?{_OTHER}"
_DEPTHS = r"(.+)_texture_depth\.txt", r"(.+)_texture_depth\.txt\.gz"


def _find(raw: Source, below: str, folder: str, *names: str, official: str = _OFFICIAL) -> dict[str, File]:
    """The files of each scene's `folder` by id. Of several names, the first wins."""
    scene = rf"(?:({official})(?:{_OTHER}){{0,4}}|(?!export/)([^/]+){below})"
    return raw.find(scene + folder, *names, key=lambda key: key.replace("_publish/", "/"))


def _depths(raw: Source) -> dict[str, File]:
    """The rendered depth by id. Refuses a tree that is a test scene by one reading, and `train` by another."""
    inner, outer = (_find(raw, _OUTPUT, "/real", *_DEPTHS, official=official) for official in (_SURE, _OFFICIAL))
    if unsure := inner.keys() - outer.keys():
        own, official = (min(keys).partition("/")[0] for keys in (unsure, outer.keys() - inner.keys() or outer))
        raise PrepError(
            f"--raw is named like the test scene {official}, and holds a folder {own} that may be a scene of its own. "
            f"If it is, give --raw that folder. If it is part of {official}, give --raw a folder that holds {official}."
        )
    return outer


def rendered(raw: Source) -> dict[str, dict[str, File]]:
    """The files of the renderer's layout, by role and id."""
    photo = r"(.+)(?<!_texture)(?<!_transparent)"
    return {
        "depth": _depths(raw),
        "photo": _find(raw, _OUTPUT, "/real", rf"{photo}\.png", rf"{photo}\.jpe?g"),
        "render": _find(raw, _OUTPUT, "/real", r"(.+)_texture\.png", r"(.+)_texture\.jpe?g"),
        "projection": _find(raw, _OUTPUT, "/real", r"(.+)_projection\.txt"),
        "modelview": _find(raw, _OUTPUT, "/real", r"(.+)_modelview\.txt"),
        "properties": _find(raw, _OUTPUT, "", r"(.+)_properties\.txt"),
        "original": _find(raw, "", "/photo", r"(.+)\.jpe?g", r"(.+)\.png"),
    }


def pfm(raw: Source) -> dict[str, dict[str, File]]:
    """The files of the PFM release, by role and id."""
    find = partial(raw.find, key=lambda stem: f"lsar_depths/{stem}")
    return {
        "depth": find("lsar_depths/lsar_([^/]+)/pinhole", r"distance_crop\.pfm", r"distance_crop\.pfm\.gz"),
        "photo": find("lsar_depths", r"(.+)\.jpe?g", r"(.+)\.png"),
        "info": find("lsar_depths_metadata/([^/]+)", r"info\.txt"),
    }
