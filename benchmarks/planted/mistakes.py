"""The mistakes that are planted, each with the finding that it should give and the sample sets that can show it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

import prep
from benchmarks.planted.captures import Capture, Record
from prep.fields import Array
from prep.geometry import axes, cameras, resample
from prep.geometry.lens import Lens, lengths


class Mistake(NamedTuple):
    kind: str
    name: str
    shows_in: Callable[[Capture], bool]
    plant: Callable[[Capture], Capture]


def outcome(mistake: Mistake, audit: prep.Audit) -> str:
    """Whether the mistake is the only finding ("named") or not ("misnamed"). With none, it is what `checked` says."""
    if audit.ok:
        return audit.checked[mistake.kind].status
    return "named" if [each.kind for each in audit.findings] == [mistake.kind] else "misnamed"


def _holding(*names: str, least: int = 1) -> Callable[[Capture], bool]:
    return lambda capture: sum(all(name in sample for name in names) for sample in capture.samples) >= least


def _posed(capture: Capture) -> bool:
    """Whether a scene has two views with cameras."""
    return max(Counter(each["scene"] for each in capture.samples if "pose" in each).values(), default=0) > 1


def _with_baseline(capture: Capture) -> bool:
    return _posed(capture) or _holding("depth", "relative_pose")(capture)


def _with(change: Callable[[Record], Record], *needs: str) -> Callable[[Capture], Capture]:
    def changed(sample: Record) -> Record:
        return sample | change(sample) if all(name in sample for name in needs) else sample

    return lambda capture: replace(capture, samples=list(map(changed, capture.samples)))


def _field(name: str, change: Callable[[Array], Array]) -> Callable[[Capture], Capture]:
    return _with(lambda sample: {name: np.ascontiguousarray(change(sample[name]), sample[name].dtype)}, name)


def _maps(change: Callable[[Array], Array]) -> Callable[[Capture], Capture]:
    """Change depth, and the sky that comes from the same file."""

    def fitted(values: Array) -> Array:
        return resample.nearest(change(values), resample.size_of(values))

    return lambda capture: _field("sky", fitted)(_field("depth", fitted)(capture))


def _warped(zoom: float, right: float, down: float) -> Callable[[Capture], Capture]:
    def change(values: Array) -> Array:
        height, width = values.shape
        move = np.array(
            [[zoom, 0, ((1 - zoom) / 2 + right) * width], [0, zoom, (1 - zoom) / 2 * height + down * width]]
        )
        outside = 0 if values.dtype == bool else np.nan
        return cv2.warpAffine(values.astype(np.float32), move, (width, height), None, cv2.INTER_NEAREST, 0, (outside,))

    return _maps(change)


def _from_next_frame(capture: Capture) -> Capture:
    others = capture.samples[1:] + capture.samples[:1]
    taken = (
        {name: resample.nearest(other[name], sample["rgb"].shape[:2]) for name in ("depth", "sky") if name in other}
        for sample, other in zip(capture.samples, others, strict=True)
    )
    return replace(capture, samples=[sample | maps for sample, maps in zip(capture.samples, taken, strict=True)])


def _inverse(capture: Capture) -> Capture:
    return replace(_field("depth", lambda depth: 100 / depth)(capture), far=np.inf)


def _other_kind(capture: Capture) -> Capture:
    def change(sample: Record) -> Record:
        lens = Lens.of(sample["intrinsics"], capture.camera_model, sample.get("distortion"))
        assert lens
        along = lengths(lens.rays(np.indices(sample["depth"].shape)[::-1].transpose(1, 2, 0))).astype(np.float32)
        return {"depth": sample["depth"] * along if capture.kind == "z" else sample["depth"] / along}

    return _with(change, "depth", "intrinsics")(capture)


def _clipped(capture: Capture) -> Capture:
    return replace(_field("depth", lambda depth: depth * 1000)(capture), far=min(capture.far, 100))


def _misread_quaternion(pose: Array) -> Array:
    vector = cv2.Rodrigues(pose[:3, :3])[0].ravel()
    angle = np.linalg.norm(vector)
    return cameras.pose(cameras.from_quaternion([*vector / angle * np.sin(angle / 2), np.cos(angle / 2)]), pose[:3, 3])


def _axes(spelling: str) -> Callable[[Capture], Capture]:
    return _field("pose", lambda pose: axes.reposed(pose, axes.matrix(spelling).T))


def _centre(sample: Record) -> Record:
    return {"intrinsics": cameras.intrinsics(1, 1, 0.12 * sample["rgb"].shape[1], 0) @ sample["intrinsics"]}


def _in_world(sample: Record) -> Record:
    return {"normals": (sample["normals"] @ sample["pose"][:3, :3].T).astype(np.float32)}


_DEPTH, _FLOW, _NORMALS, _STEREO = map(_holding, ("depth", "flow", "normals", "rgb_right"))
MISTAKES = (
    Mistake("depth-orientation", "mirrored", _DEPTH, _maps(np.fliplr)),
    Mistake("depth-orientation", "upside down", _DEPTH, _maps(np.flipud)),
    Mistake("depth-orientation", "turned by 180 degrees", _DEPTH, _maps(lambda values: values[::-1, ::-1])),
    Mistake("depth-orientation", "transposed", _DEPTH, _maps(np.transpose)),
    Mistake("depth-registration", "shifted by 3% of the width", _DEPTH, _warped(1, 0.025, 0.017)),
    Mistake("depth-registration", "zoomed by 1.1", _DEPTH, _warped(1.1, 0, 0)),
    Mistake("depth-registration", "from the next frame", _holding("depth", least=2), _from_next_frame),
    Mistake("depth-inverse", "100 over depth", _DEPTH, _inverse),
    Mistake("depth-kind", "ray for z, or z for ray", _holding("depth", "intrinsics"), _other_kind),
    Mistake("depth-scale", "depth times 5", _with_baseline, _field("depth", lambda depth: depth * 5)),
    Mistake("depth-scale", "depth over 1000", _with_baseline, _field("depth", lambda depth: depth / 1000)),
    Mistake("depth-clipped", "millimetres for metres", _DEPTH, _clipped),
    Mistake("pose-convention", "world-to-camera", _posed, _field("pose", cameras.inverted)),
    Mistake("pose-convention", "OpenGL's axes", _posed, _axes("opengl")),
    Mistake("pose-convention", "mirrored in y", _posed, _axes("x,-y,z")),
    Mistake("pose-convention", "quaternion's order", _posed, _field("pose", _misread_quaternion)),
    Mistake("intrinsics", "focal length times 1.3", _posed, _field("intrinsics", lambda k: k * [1.3, 1.3, 1])),
    Mistake("intrinsics", "centre off by 12%", _posed, _with(_centre, "intrinsics")),
    Mistake(
        "intrinsics", "for twice the size", _holding("intrinsics"), _field("intrinsics", lambda k: k * [[2], [2], [1]])
    ),
    Mistake("flow", "reversed", _FLOW, _field("flow", np.negative)),
    Mistake("flow", "y up", _FLOW, _field("flow", lambda flow: flow * [1, -1])),
    Mistake("flow", "y then x", _FLOW, _field("flow", lambda flow: flow[..., ::-1])),
    Mistake("flow", "halved", _FLOW, _field("flow", lambda flow: flow / 2)),
    Mistake("normals", "OpenGL's axes", _NORMALS, _field("normals", lambda normals: normals * [1, -1, -1])),
    Mistake("normals", "facing away", _NORMALS, _field("normals", np.negative)),
    Mistake("normals", "in the world's frame", _NORMALS, _with(_in_world, "normals")),
    Mistake(
        "stereo",
        "photos swapped",
        _STEREO,
        _with(lambda s: {"rgb": s["rgb_right"], "rgb_right": s["rgb"]}, "rgb_right"),
    ),
    Mistake("stereo", "relative pose inverted", _STEREO, _field("relative_pose", cameras.inverted)),
    Mistake(
        "stereo",
        "right centre 10 px lower",
        _STEREO,
        _field("intrinsics_right", lambda k: cameras.intrinsics(1, 1, 0, 10) @ k),
    ),
)
