"""Where the files of LandscapeAR's two layouts lie."""

from prep.source import File, Source

# A scene is the innermost folder named like an official archive, or else the one that holds the renderer's output.
_OFFICIAL = r"(?:(?:alps_[a-z_]+|andes_huascaran)_-?\d[^/]*|(?:yosemite|nepal)(?:_publish)?)(?=/)"
_OTHER = rf"/(?!{_OFFICIAL})[^/]+"
# Anyone may call a folder yosemite or nepal. As --raw itself, at which the matched path starts, it is a scene
# only if it holds no scene of another name.
_DISTANT = rf"(?:(?<!\A/)|(?!(?:yosemite|nepal)/(?!real$))){_OFFICIAL}"


def _find(raw: Source, below: str, folder: str, *names: str) -> dict[str, File]:
    """The files of each scene's `folder` by id. Of several names, the last wins."""
    scene = rf"(?:({_DISTANT})(?:{_OTHER}){{0,4}}|(?!export/)([^/]+){below})"
    found = (raw.find(scene + folder, name) for name in names)
    return {key.replace("_publish/", "/"): file for files in found for key, file in files.items()}


def rendered(raw: Source) -> dict[str, dict[str, File]]:
    output, photo = f"(?:/export)?{_OTHER}", r"(.+)(?<!_texture)(?<!_transparent)"
    return {
        "depth": _find(raw, output, "/real", r"(.+)_texture_depth\.txt\.gz", r"(.+)_texture_depth\.txt"),
        "photo": _find(raw, output, "/real", rf"{photo}\.jpe?g", rf"{photo}\.png"),
        "render": _find(raw, output, "/real", r"(.+)_texture\.jpe?g", r"(.+)_texture\.png"),
        "projection": _find(raw, output, "/real", r"(.+)_projection\.txt"),
        "modelview": _find(raw, output, "/real", r"(.+)_modelview\.txt"),
        "properties": _find(raw, output, "", r"(.+)_properties\.txt"),
        "original": _find(raw, "", "/photo", r"(.+)\.png", r"(.+)\.jpe?g"),
    }


def pfm(raw: Source) -> dict[str, dict[str, File]]:
    maps = "lsar_depths/lsar_([^/]+)/pinhole"
    found = {
        "depth": raw.find(maps, r"distance_crop\.pfm\.gz") | raw.find(maps, r"distance_crop\.pfm"),
        "photo": raw.find("lsar_depths", r"(.+)\.png") | raw.find("lsar_depths", r"(.+)\.jpe?g"),
        "info": raw.find("lsar_depths_metadata/([^/]+)", r"info\.txt"),
    }
    return {role: {f"lsar_depths/{stem}": file for stem, file in files.items()} for role, files in found.items()}
