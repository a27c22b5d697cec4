"""Class probabilities on the CPU, without torch: the backbone and a head as one ONNX graph, mostly in 8 bits."""

import os
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import cv2
import ml_dtypes
import numpy as np
import onnx
import safetensors

from prep.fields import Array, Size
from prep.geometry import resample
from prep.masks.layers import BLOCKS, CELL, DEVIATION, HEADS, MEAN, PATCH, RATES, TRAINED_SIDE, WIDTH, checked
from prep.masks.weights import Weights

_LEVELS = 64  # on each side of zero: larger weights would overflow the 16-bit sums of a processor without VNNI
_EXTENSIONS = "com.microsoft"
_PHOTO, _CHOSEN, _WEIGHTS, _STAND_INS = "photo", "chosen", "weights", "stand_ins"
_ROWS, _COLUMNS = "row_weights", "column_weights"
_SKY_SQUARE = 4  # patches


class _Graph:
    """Collects operators. Each gives the name of its output, and takes such names, or arrays as constants."""

    def __init__(self) -> None:
        imports = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid(_EXTENSIONS, 1)]
        floats, integers = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
        inputs: dict[str, tuple[int, list[int | str]]] = {
            _PHOTO: (floats, [1, 3, "height", "width"]),
            _ROWS: (floats, ["rows", TRAINED_SIDE // PATCH]),
            _COLUMNS: (floats, [TRAINED_SIDE // PATCH, "columns"]),
            _CHOSEN: (integers, ["tokens"]),
            _WEIGHTS: (floats, [1, 1, "tokens", "tokens"]),
            _STAND_INS: (integers, ["patches"]),
        }
        described = [onnx.helper.make_tensor_value_info(name, *form) for name, form in inputs.items()]
        graph = onnx.helper.make_graph([], "terrain", described, [])
        self._model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=10)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{operator}{len(self._model.graph.node)}"
        self._model.graph.node.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: Any) -> str:
        name = f"constant{len(self._model.graph.initializer)}"
        self._model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def serialized(self, output: str) -> bytes:
        self._model.graph.output.append(onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None))
        return bytes(self._model.SerializeToString())


def _floats(file: bytes) -> dict[str, Array]:
    """The floating-point tensors of a safetensors file. Its own loader for NumPy lacks bfloat16."""
    types = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
    return {
        name: np.frombuffer(each["data"], types[each["dtype"]]).reshape(each["shape"]).astype(np.float32, copy=False)
        for name, each in safetensors.deserialize(file)
        if each["dtype"] in types
    }


def _layer(tensors: dict[str, Array], name: str) -> tuple[Array, Array]:
    return tensors[f"{name}.weight"], tensors[f"{name}.bias"]


def _block(op: _Graph, tokens: str, tensors: dict[str, Array], name: str, exact: bool) -> str:
    """Adds one block of the transformer."""

    def linear(values: str, weight: Array, bias: Array) -> str:
        if exact:
            return op("Add", op("MatMul", values, weight.T), bias)
        step = np.abs(weight).max(axis=1) / _LEVELS
        rounded = np.rint(weight / step[:, None]).astype(np.int8)
        return op("DynamicQuantizeMatMul", values, rounded.T, step, "", bias, domain=_EXTENSIONS)

    def normed(values: str, norm: str, layer: str) -> str:
        (gain, offset), (weight, bias) = _layer(tensors, f"{name}.{norm}"), _layer(tensors, f"{name}.{layer}")
        # A few channels are far larger than the rest. Input and weight each take half of that (as in SmoothQuant).
        share = np.sqrt((np.abs(gain) + 1e-6) / np.sqrt(np.square(weight).mean(axis=0)))
        values = op("LayerNormalization", values, gain / share, epsilon=1e-6)
        return linear(values, weight * share, bias + weight @ offset)

    def scaled(layer: str, scale: str) -> tuple[Array, Array]:
        (weight, bias), gain = _layer(tensors, f"{name}.{layer}"), tensors[f"{name}.{scale}.lambda1"]
        return weight * gain[:, None], bias * gain

    parts = (normed(tokens, "norm1", f"attention.attention.{part}") for part in ("query", "key", "value"))
    mixed = op("MultiHeadAttention", *parts, "", "", _WEIGHTS, num_heads=HEADS, domain=_EXTENSIONS)
    weight, bias = scaled("attention.output.dense", "layer_scale1")
    tokens = op("Add", tokens, linear(mixed, weight, bias))

    hidden = op("Gelu", normed(tokens, "norm2", "mlp.fc1"))
    # Each token gets a scale of its own, or the few very large ones would leave no levels for the others.
    largest = op("Max", op("ReduceMax", hidden, [-1]), np.float32(0.2))
    weight, bias = scaled("mlp.fc2", "layer_scale2")
    product = linear(op("Mul", hidden, op("Reciprocal", largest)), weight, np.zeros_like(bias))
    return op("Add", tokens, op("Add", op("Mul", product, largest), bias))


def _features(op: _Graph, tensors: dict[str, Array], exact: bool) -> str:
    """Adds what `network.Features` computes."""
    patches = op("Conv", _PHOTO, *_layer(tensors, "embeddings.patch_embeddings.projection"), strides=[PATCH] * 2)
    first, places = np.split(tensors["embeddings.position_embeddings"], [1], axis=1)
    places = places.transpose(0, 2, 1).reshape(1, WIDTH, TRAINED_SIDE // PATCH, -1)
    patches = op("Add", patches, op("MatMul", _ROWS, op("MatMul", places, _COLUMNS)))
    tokens = op("Transpose", op("Reshape", patches, [1, WIDTH, -1]), perm=[0, 2, 1])
    tokens = op("Concat", first + tensors["embeddings.cls_token"], tokens, axis=1)
    tokens, taken = op("Gather", tokens, _CHOSEN, axis=1), []
    for index in range(max(BLOCKS)):
        # Rounding the first block would cause as much error as rounding all the others.
        tokens = _block(op, tokens, tensors, f"encoder.layer.{index}", exact or index == 0)
        if index + 1 in BLOCKS:
            taken.append(op("LayerNormalization", tokens, *_layer(tensors, "layernorm"), epsilon=1e-6))
    tokens = op("Gather", op("Concat", *taken, axis=2), _STAND_INS, axis=1)
    shape = op("Concat", [1, len(BLOCKS) * WIDTH], op("Shape", patches, start=2), axis=0)
    return op("Reshape", op("Transpose", tokens, perm=[0, 2, 1]), shape)


def _head(op: _Graph, features: str, tensors: dict[str, Array]) -> str:
    """Adds what `network.Head` computes."""

    def convolved(values: str, name: str, index: int = 0, rate: int = 1) -> str:
        weight = tensors[f"{name}.{index}.weight"]
        values = op("Conv", values, weight, dilations=[rate] * 2, pads=[weight.shape[2] // 2 * rate] * 4)
        norm = (tensors[f"{name}.{index + 1}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        return op("Relu", op("BatchNormalization", values, *norm))

    local = convolved(features, "narrow")
    branches = [convolved(local, f"aspp.convs.{index}", rate=rate) for index, rate in enumerate((1, *RATES))]
    pooled = convolved(op("GlobalAveragePool", local), f"aspp.convs.{len(branches)}", 1)
    wide = convolved(op("Concat", *branches, op("Expand", pooled, op("Shape", local)), axis=1), "aspp.project")
    logits = op("Conv", convolved(op("Add", local, wide), "classify"), *_layer(tensors, "classify.3"))
    return op("DepthToSpace", logits, blocksize=PATCH // CELL, mode="CRD")


def _stretched(size: Size) -> dict[str, Array]:
    """The inputs that stretch the position embeddings to the photo. The runtime's own cubic resizing is slow."""
    unit = np.eye(TRAINED_SIDE // PATCH, dtype=np.float32)
    rows = cv2.resize(unit, (len(unit), size[0]), interpolation=cv2.INTER_CUBIC)
    return {_ROWS: rows, _COLUMNS: cv2.resize(unit, (size[1], len(unit)), interpolation=cv2.INTER_CUBIC)}


def _thinned(size: Size, sky: Array | None) -> dict[str, Array]:
    """The inputs that say which patches go through the transformer.

    Clear of the map's land, one patch stands in for its square, and draws as much attention as all of them would.
    """
    patches = np.arange(size[0] * size[1]).reshape(size)
    stand_ins = patches
    if sky is not None:
        land = cv2.dilate(resample.smooth(np.uint8(255) * ~sky, size), np.ones((3, 3), np.uint8))
        middles = (
            (np.arange(side) // _SKY_SQUARE * _SKY_SQUARE + _SKY_SQUARE // 2).clip(max=side - 1) for side in size
        )
        middle = np.ix_(*middles)
        stand_ins = np.where((land > 0) | (land[middle] > 0), patches, patches[middle])
    # The class token comes first, and stands for itself.
    chosen, places, counts = np.unique(np.append(0, stand_ins + 1), return_inverse=True, return_counts=True)
    weights = np.tile(np.log(counts, dtype=np.float32), (1, 1, len(counts), 1))
    return {_CHOSEN: chosen, _WEIGHTS: weights, _STAND_INS: places[1:]}


class QuantizedPredictor:
    """A head on its backbone, with the interface of `predict.Predictor`. `float32` turns the rounding off."""

    batch = 1

    def __init__(self, weights: Weights, *, float32: bool = False) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or the library reports its use to its makers
        import onnxruntime

        assert weights.backbone
        self.classes, op, options = weights.classes, _Graph(), onnxruntime.SessionOptions()
        options.intra_op_num_threads = cv2.getNumThreads()  # one in a worker, and otherwise one for each core
        features = _features(op, _floats(weights.backbone), float32)
        head = _floats(weights.tensors)
        model = op.serialized(op("Softmax", _head(op, features, head), axis=1))
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def predict(self, photos: Sequence[Array], skies: Sequence[Array | None] = ()) -> list[Array]:
        """`skies` has the sky of each photo's map, on any grid. No mask lies there, so it is looked at less closely."""
        return [self._forward(photo, sky) for photo, sky in zip_longest(photos, skies)]

    def _forward(self, photo: Array, sky: Array | None) -> Array:
        pixels: Array = (photo / np.float32(255) - np.array(MEAN, np.float32)) / np.array(DEVIATION, np.float32)
        size = photo.shape[0] // PATCH, photo.shape[1] // PATCH
        inputs = {_PHOTO: pixels.transpose(2, 0, 1)[None]} | _stretched(size) | _thinned(size, sky)
        return checked(self._session.run(None, inputs)[0][0])
