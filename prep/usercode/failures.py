"""Turning an exception in a recipe or a pass into a message that names its line."""

import contextlib
import errno
import inspect
import os
import traceback
from collections.abc import Iterator
from typing import Any

from prep.errors import BadSample, PrepError

_PREP = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Failures:
    """Makes the contexts in which `code` is called. It is made on the client, as a worker may not know the code's file.

    A bug stops the run and rejects no sample, as the sample may be sound. Unless `may_reject`, so does `BadSample`.
    """

    def __init__(self, who: str, code: Any, may_reject: bool) -> None:
        self.who, self._may_reject, self._file = who, may_reject, "its file"
        with contextlib.suppress(OSError, TypeError):
            self._file = inspect.getfile(code)

    def _line(self, error: BaseException) -> str:
        """The last line that ran in the file that prep called into, and so not in a library which that called."""
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != contextlib.__file__]
        files = (frame.filename for frame in frames)
        file = next((name for name in files if not name.startswith(_PREP) or name.startswith(f"{_PREP}recipes")), None)
        last = [frame for frame in frames if file in (frame.filename, None)][-1]
        return f"line {last.lineno} of {self._file if last.filename.startswith('<') else last.filename}"

    @contextlib.contextmanager
    def __call__(self, when: str, more: str = "") -> Iterator[None]:
        try:
            yield
        except (OSError, PrepError):
            raise
        except MemoryError:
            raise OSError(errno.ENOMEM, f"Out of memory {when}") from None  # so that the task is tried again
        except Exception as error:
            if isinstance(error, BadSample) and self._may_reject:
                raise
            cause = f"{type(error).__name__}: {error}".rstrip(".")
            raise PrepError(
                f"{self.who} failed {when}, at {self._line(error)}, with {cause}. {more}".rstrip()
            ) from error
