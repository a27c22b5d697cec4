"""Patterns of files as people type them, such as rgb/*.png."""

import re

from prep.errors import PrepError

SCENE_END = "()"
"""An empty group, which marks in a regular expression, and so in a file's key, where its scene ends."""
_ANY_FOLDER = re.compile(r"^(?:\./|\*\*?/(?=.*\*))+")


def parts(pattern: str, option: str, suffixes: str = r"\w+") -> tuple[str, str]:
    """The folder and the name for `Source.find`, with a group for the * that stands for the frame.

    A * at the very end leaves out the file's suffix, which is one of `suffixes`. Before it, one more * may stand for
    the scene's folder, as in rgb/*/*.png.
    """
    text = _ANY_FOLDER.sub("", pattern.replace("\\", "/"))
    folder, name = (re.escape(part).replace(r"\*", "([^/]+)") for part in text.rpartition("/")[::2])
    has_scene = text.count("*") == 2 and "/*/" in text
    if text.count("*") != 1 + has_scene or text.startswith(("/", "~")) or ".." in text.split("/"):
        raise PrepError(
            f"{option} {pattern} must be a path inside a scene's folder, with one * for the frame's name, such as "
            "'rgb/*.png', or with a * for the scene too, as in 'rgb/*/*.png'. Put it in quotes in a shell."
        )
    if has_scene:
        folder = folder.replace("/([^/]+)", f"/([^/]+){SCENE_END}", 1)
    if "*" not in (first := text.partition("/")[0]):  # rgb.zip counts as a folder, and may hold the folder rgb
        folder = f"(?:{re.escape(first)}/)?{folder}" * bool(folder)
    return folder, name + rf"\.(?:{suffixes})" * text.endswith("*")
