"""Checking the arrays that a recipe or a pass has made against their fields."""

from prep import kinds
from prep.errors import Damaged
from prep.fields import Sample, Size
from prep.schema.layout import Layout


def checked(sample: Sample, layout: Layout) -> tuple[Sample, Size | None]:
    """The sample without its empty lists, and the one pixel grid that its maps and images share."""
    sizes: dict[str, Size] = {}
    for name, array in sample.items():
        field = layout.grids[name].field
        lengths = zip(field.shape, array.shape, strict=False)
        fits = array.ndim == len(field.shape) and all(isinstance(want, str) or want == have for want, have in lengths)
        if not fits or array.dtype != field.dtype or (field.per_pixel and not array.size):
            wanted = f"{field.dtype} ({', '.join(map(str, field.shape))})"
            raise Damaged(f"`{name}` has the wrong type or shape", f"{array.dtype} {array.shape}, not {wanted}")
        if array.size:
            (kind := kinds.of(field)).check(array)
            sizes |= {name: size} if (size := kind.size(array)) else {}
    if len(set(sizes.values())) > 1:
        raise Damaged("its files differ in size", ", ".join(f"{name} {w}x{h}" for name, (h, w) in sizes.items()))
    return {name: array for name, array in sample.items() if array.size}, next(iter(sizes.values()), None)


def check_room(sample: Sample, layout: Layout) -> None:
    for name, array in sample.items():
        grid = layout.grids[name]
        if any(length > most for length, most in zip(array.shape, grid.room, strict=False)):
            remedy = "; see --max-side" if grid.field.per_pixel else ""
            raise Damaged(f"`{name}` is over this recipe's limit of {grid.room}{remedy}", str(array.shape))
