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
    request.check_version()
    request.table().row_of(request.get("id"))
    return request.get("id")


def _thumbnail(request: Request, id: str, layer: str) -> Body:
    other = request.other()
    beside = Pictures(other.store, id) if other and id in other.store else None
    return "image/jpeg", markup.jpeg(draw(Pictures(request.table().store, id), beside, layer, THUMBNAIL).image)


def cover(request: Request) -> Body:
    """A small picture of a sample from the middle of those that have a `field`, which stands for its store."""
    store = request.table(fresh=True).store
    if not len(holders := store.positions(having=[request.get("field")])):
        raise NotFound(f"No sample has `{request.get('field')}`.")
    return _thumbnail(request, store.labels(holders[len(holders) // 2])["id"], request.layer(layers(store), PHOTO))


def picture(request: Request) -> Body:
    """A thumbnail, a whole sample, or the tile in one `row` and `column`. Only reduced pictures are lossy."""
    store, other, id = request.table().store, request.other(), _id(request)
    known = {PHOTO, *layers(store, compared=True), *(layers(other.store) if other else ())}
    if (layer := request.get("layer")) not in known:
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
    request.check_version()
    return "application/octet-stream", sample_page.cloud_of(request, request.table()).points.tobytes()


def marks(request: Request) -> Body:
    return TEXT, "".join(f"{name}\n" for name in request.served.marks.read()).encode()


def mark(request: Request) -> Body:
    """Mark a sample, or with `marked=0` take its mark away. It gives the number of marked samples."""
    id, marked, table, listed = _id(request), bool(request.number("marked", 1)), request.table(), request.served.marks
    if marked and not listing.can_list([id], table.table)[id]:
        raise PrepError(f"{id!r} cannot be marked, since `prep exclude` would take it for a scene or another name.")
    if not marked and (scene := table.labels_of(table.row_of(id))["scene"]) != id and scene in listed.read():
        raise PrepError(f"{listed.path.name} lists the whole scene {scene}. Remove that line from the file.")
    listed.set(id, marked)
    return TEXT, f"{table.listed(listed.read()).sum():,}".encode()
