"""The errors that prep raises on purpose."""

from collections.abc import Iterable
from importlib.util import find_spec


def _shortened(text: str, most: int) -> str:
    """Each line cut to its two ends. Messages quote the input, which may have lines of any length."""
    lines = text.split("\n")
    return "\n".join(f"{line[: most // 2]} [...] {line[-most // 2 :]}" if len(line) > most else line for line in lines)


class PrepError(Exception):
    """Raised when prep cannot go on. The message names the file or option, the cause and the remedy."""

    exit_code = 2

    def __init__(self, message: object = "") -> None:
        super().__init__(_shortened(str(message), 1000))


def refuse(subject: str, losses: Iterable[str], remedy: str = "--out to build another store") -> None:
    """Stop a run that would lose work, if there are any `losses`."""
    if listed := "".join(f"\n  {loss}" for loss in losses):
        raise PrepError(
            f"{subject}, and this run would:{listed}\nIt is untouched. Give --overwrite to go ahead, or {remedy}."
        )


def missing_extra(who: str, extra: str, *modules: str) -> str | None:
    """The message for a part of prep whose modules, from this extra, are not all installed."""
    if missing := [name for name in modules if not find_spec(name)]:
        return f'{who} needs {missing[0]}. Install it with: pip install "depth-prep[{extra}]"'
    return None


class TooManyRejected(PrepError):
    """Raised when a larger share of the samples is damaged than `max_rejected` allows. No store is replaced."""

    exit_code = 1


class Misread(PrepError):
    """Raised when a run's first samples show that the recipe misreads depth or cameras. `check=False` goes on."""

    exit_code = 1


class NotAsLocked(PrepError):
    """A store differs from the manifest that it is locked to."""

    exit_code = 1


class DamagedStore(PrepError):
    """Raised when a store's bytes are not those that were written, as after a bad checksum or a lost chunk."""

    exit_code = 1


class NotFound(PrepError):
    """A viewer was asked for a store, a sample or a picture that it does not have."""


class Stopped(KeyboardInterrupt):
    """SIGTERM, which is how SLURM and most clouds take a machine back."""


class BadSample(Exception):
    """A sample cannot be converted. Samples are counted by `reason`, so what varies goes in `detail`."""

    status: str

    def __init__(self, reason: str, detail: str = "", file: str = "") -> None:
        detail = _shortened(str(detail), 400)
        super().__init__(reason, detail, file)
        self.reason, self.detail, self.file = reason, detail, file

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason


class Damaged(BadSample):
    """Raise it in a recipe when a source file is broken. The sample is rejected, and counts towards `max_rejected`.

    Call it as `Damaged(reason, detail="")`. Samples are counted by `reason`, so what varies goes in `detail`.
    """

    status = "rejected"


class Unusable(BadSample):
    """Raise it in a recipe when the files are sound but hold nothing to train on. The sample is skipped.

    It takes the arguments of `Damaged`.
    """

    status = "skipped"
