"""Turning an exception in a recipe or a pass into a message that names its line."""

import contextlib
import errno
import os
import traceback
from collections.abc import Iterator

from prep.errors import BadSample, PrepError

_PREP = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _line(error: BaseException) -> str:
    """The last line that ran in the file that prep called into, and so not in a library which that called."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != contextlib.__file__]
    files = (frame.filename for frame in frames)
    file = next((name for name in files if not name.startswith(_PREP) or name.startswith(f"{_PREP}recipes")), None)
    last = [frame for frame in frames if file in (frame.filename, None)][-1]
    return f"line {last.lineno} of {last.filename}"


@contextlib.contextmanager
def failures(who: str, when: str, strict: bool = False, more: str = "") -> Iterator[None]:
    """Around a call of the user's code. A bug stops the run, and rejects no sample, as the sample may be sound.

    With `strict`, the code cannot reject a sample either.
    """
    try:
        yield
    except (OSError, PrepError):
        raise
    except MemoryError:
        # Like a read error, so that the task is tried again.
        raise OSError(errno.ENOMEM, f"Out of memory {when}") from None
    except Exception as error:
        if isinstance(error, BadSample) and not strict:
            raise
        cause = f"{type(error).__name__}: {error}".rstrip(".")
        raise PrepError(f"{who} failed {when}, at {_line(error)}, with {cause}. {more}".rstrip()) from error
