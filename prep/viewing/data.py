"""What the viewer's pages fetch: pictures, pixels, points and marks. Each function gives a media type and a body."""

import cv2

from prep.checking import listing
from prep.errors import NotFound, PrepError
from prep.report import markup
from prep.report.pictures import PHOTO, Pictures
from prep.viewing import pixels, sample_page
from prep.viewing.request import PREVIEW, THUMBNAIL, TILE, Request
from prep.viewing.state import draw, layers

type Body = tuple[str, bytes]
TEXT = "text/plain; charset=utf-8"


def _id(request: Request) -> str:
    request.table().row_of(request.get("id"))
    return request.get("id")


def _thumbnail(request: Request, id: str, layer: str) -> Body:
    other = request.other()
    beside = Pictures(other.store, id) if other and id in other.store else None
    return "image/jpeg", markup.jpeg(draw(Pictures(request.table().store, id), beside, layer, THUMBNAIL).image)


def cover(request: Request) -> Body:
    """A small picture of the middle sample, which stands for its store."""
    table = request.table(fresh=True)
    return _thumbnail(request, table.id_at(len(table.table) // 2), request.layer(layers(table.store), PHOTO))


def picture(request: Request) -> Body:
    """A thumbnail, a whole sample, or the tile in one `row` and `column`. Only reduced pictures are lossy."""
    store, other, id = request.table().store, request.other(), _id(request)
    if (layer := request.get("layer")) not in layers(store, True) | {PHOTO: ""} | (
        layers(other.store) if other else {}
    ):
        raise NotFound(f"The store has no picture {layer!r}.")
    if request.get("small"):
        return _thumbnail(request, id, layer)
    size = request.stores.sample(store, id).size
    side = max(size) if request.get("row") else PREVIEW
    image = request.stores.panel(store, other.store if other else None, id, layer, side).image
    if image.shape[:2] != size:
        return "image/jpeg", markup.jpeg(image)
    if request.get("row"):
        top, left = (TILE * request.number(name) for name in ("row", "column"))
        if not (0 <= top < size[0] and 0 <= left < size[1]):
            raise NotFound("The sample has no such tile.")
        image = image[top : top + TILE, left : left + TILE]
    return "image/png", cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def pixel(request: Request) -> Body:
    sample, field = request.stores.sample(request.table().store, _id(request)), request.get("layer").partition(".")[0]
    return TEXT, pixels.at(sample, field, request.number("y"), request.number("x")).encode()


def points(request: Request) -> Body:
    return "application/octet-stream", sample_page.cloud_of(request, request.table()).points.tobytes()


def marks(request: Request) -> Body:
    return TEXT, "".join(f"{name}\n" for name in request.served.marks.read()).encode()


def mark(request: Request) -> Body:
    """Mark a sample, or with `marked=0` take its mark away. It gives the number of marks."""
    id, marked = _id(request), bool(request.number("marked", 1))
    if marked and not listing.can_list([id], request.table().table)[id]:
        raise PrepError(f"{id!r} cannot be marked, since `prep exclude` would take it for a scene or another name.")
    request.served.marks.set(id, marked)
    return TEXT, f"{len(set(request.served.marks.read())):,}".encode()
