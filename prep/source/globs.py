"""Patterns of files as people type them, such as rgb/*.png."""

import re

from prep.errors import PrepError

_ANY_FOLDER = re.compile(r"^(?:\./|\*\*?/(?=.*\*))+")


def parts(pattern: str, option: str, stars: int = 1) -> tuple[str, str]:
    """The folder and the name for `Source.find`, with a group for the *, of which it must have `stars`.

    A * at the very end leaves out the file's suffix, whichever that is.
    """
    text = _ANY_FOLDER.sub("", pattern.replace("\\", "/"))
    if text.count("*") != stars or ("*" in text and (text.startswith(("/", "~")) or ".." in text.split("/"))):
        raise PrepError(
            f"{option} {pattern} must be a path inside a scene's folder, with one * for the frame's name, such as "
            "'rgb/*.png'. Put it in quotes, or the shell fills in the *."
        )
    folder, name = (re.escape(part).replace(r"\*", "([^/]+)") for part in text.rpartition("/")[::2])
    return folder, name + r"\.\w+" * text.endswith("*")
