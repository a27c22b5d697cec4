"""What counts as terrain."""

from dataclasses import dataclass

from prep.errors import PrepError

# Raise this when the same weights and settings would give other masks, so that stores redo theirs.
VERSION = 3
MAX_MARGIN = 64


@dataclass(frozen=True)
class Settings:
    """The options that turn class probabilities into a mask.

    `threshold` is the probability that `classes` must exceed together, once each other class is weighted by harm.
    `margin` is in pixels of a map whose longer side is 512, and scales with the map, as the network's errors do.
    """

    classes: tuple[str, ...]
    threshold: float = 0.55
    margin: int = 2

    def __post_init__(self) -> None:
        if isinstance(self.classes, str) or not self.classes or not all(name.strip() for name in self.classes):
            raise PrepError(f"--classes must list class names, such as mountain and snow, not {self.classes!r}.")
        object.__setattr__(self, "classes", tuple(dict.fromkeys(name.strip() for name in self.classes)))
        if not 0 < self.threshold < 1:
            raise PrepError(f"--threshold is a probability, and must be above 0 and below 1, not {self.threshold}.")
        if not isinstance(self.margin, int) or not 0 <= self.margin <= MAX_MARGIN:
            raise PrepError(f"--margin must be a whole number of pixels from 0 to {MAX_MARGIN}, not {self.margin}.")
