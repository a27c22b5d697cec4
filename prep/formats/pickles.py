"""Arrays from the files that NumPy and pickle write, read without running anything that the file names.

Even NumPy's own constructors can be made to forge pointers. So a pickle only fills inert records, and arrays are then
built from their bytes.
"""

import pickle
import zipfile
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from prep.errors import Damaged
from prep.formats.checks import decoding

_NUMPY = ("ndarray", "dtype", "_reconstruct", "scalar", "_frombuffer")
_MOST_BYTES = 1 << 28  # of one array


class _Call:
    """What a pickle would have passed to one of NumPy's constructors, and then to the result."""

    __slots__ = ("arguments", "state")

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, tuple[Any, ...]()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how the older protocols spell bytes
            return lambda text, _: str.encode(text, "latin-1")
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _Call
        raise Damaged("pickle holds more than NumPy's arrays, and might run code", f"{module}.{name}")


def _numbers(data: bytes, dtype: _Call, shape: tuple[int, ...], by_columns: bool = False) -> Any:
    return np.frombuffer(data, dtype.state[1] + dtype.arguments[0]).reshape(shape, order="F" if by_columns else "C")


def _value(held: Any) -> Any:
    """What a record stands for. An array of objects is a flat list, which is left for the caller to go through."""
    if not isinstance(held, _Call):
        return held
    if held.state:
        _, shape, dtype, by_columns, data = held.state
        return data if isinstance(data, list) else _numbers(data, dtype, shape, by_columns)
    if len(held.arguments) == 2:
        return _numbers(held.arguments[1], held.arguments[0], ()).item()
    data, dtype, shape, order = held.arguments
    return _numbers(data, dtype, shape, order == "F")


def _npy(stream: IO[bytes]) -> Any:
    np.lib.format.read_magic(stream)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject:
        return _value(_Unpickler(stream).load())
    return np.frombuffer(stream.read(_MOST_BYTES), dtype).reshape(shape, order="F" if by_columns else "C")


def _member(archive: zipfile.ZipFile, name: str) -> Any:
    if archive.getinfo(name).file_size > _MOST_BYTES:
        raise Damaged(f"{name} is over the limit of {_MOST_BYTES >> 20} MiB")
    with archive.open(name) as stream:
        return _npy(stream)


def columns(stream: IO[bytes], names: Sequence[str]) -> list[list[Any]]:
    """The entries of these arrays, from an .npz file, or from a dict that is pickled or saved as .npy."""
    with decoding("pickle"):
        start = stream.read(2)
        stream.seek(0)
        if start == b"PK":
            with zipfile.ZipFile(stream) as archive:
                held = {name: _member(archive, f"{name}.npy") for name in names if f"{name}.npy" in archive.namelist()}
        else:
            held = _npy(stream)[0] if start == b"\x93N" else _Unpickler(stream).load()
        if lacking := [name for name in names if name not in held]:
            raise Damaged(f"no variable {lacking[0]}")
        return [[_value(entry) for entry in _value(held[name])] for name in names]
