"""Files laid out by hand, and recipes run on them."""

import io
import struct
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
from PIL import Image

import prep
from prep import registry
from prep.errors import Damaged
from prep.options import configured
from prep.recipe import Dataset, Item
from prep.source import File, Source
from prep.source.scratch import Scratch

NAN = float("nan")
SPARE = "~spare"


def picture(height, width, seed=0):
    """Colours that change under any flip, transpose or swap of channels, and are smooth enough for JPEG."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([30 + 200 * x // width, 20 + 150 * y // height, np.full_like(x, 90 + seed)]).astype(np.uint8)


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(pixels, palette=None, claims=None):
    height, width, channels = np.atleast_3d(pixels).shape
    kind = 3 if palette else {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", *(claims or (width, height)), pixels.itemsize * 8, kind, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(pixels.dtype.newbyteorder(">")).tobytes() for row in pixels)
    chunks = [(b"IHDR", header), *([(b"PLTE", palette)] if palette else []), (b"IDAT", zlib.compress(rows))]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in [*chunks, (b"IEND", b"")])


def encoded(pixels, format="JPEG", mode=None, orientation=None, **options):
    image, out = Image.fromarray(np.ascontiguousarray(pixels)), io.BytesIO()
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x112] = orientation
    (image.convert(mode) if mode else image).save(out, format, **{"quality": 98, "subsampling": 0} | options)
    return out.getvalue()


def pfm(values, order="<"):
    values = np.asarray(values, order + "f4")
    header = f"Pf\n{values.shape[1]} {values.shape[0]}\n{'-1.0' if order == '<' else '1.0'}\n"
    return header.encode() + values[::-1].tobytes()


def pieh(values):
    values = np.asarray(values, "<f4")
    return struct.pack("<fii", 202021.25, values.shape[1], values.shape[0]) + values.tobytes()


def mat5(**variables):
    """An uncompressed MAT v5 file. A pair (values, class) is saved in the values' narrower type, as MATLAB does."""
    classes = {"float64": 6, "float32": 7, "uint8": 9, "uint16": 11}
    types = {"float64": 9, "float32": 7, "uint8": 2, "uint16": 4}

    def element(kind, body):
        return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

    out = b"MATLAB 5.0 MAT-file".ljust(116) + bytes(8) + b"\0\1IM"
    for name, value in variables.items():
        values, kind = value if isinstance(value, tuple) else (value, value.dtype.name)
        head = element(6, struct.pack("<II", classes[kind], 0)) + element(5, np.int32(values.shape).tobytes())
        out += element(14, head + element(1, name.encode()) + element(types[values.dtype.name], values.tobytes("F")))
    return out


def hdf5(matlab=False, **datasets):
    """A list of strings becomes a MATLAB cell array. `matlab` adds the 512 bytes that start a v7.3 file."""
    out = io.BytesIO()
    with h5py.File(out, "w", userblock_size=512 if matlab else None) as file:
        for name, values in datasets.items():
            if isinstance(values, list):
                codes = (np.uint16([[ord(letter)] for letter in string]) for string in values)
                cells = [file.create_dataset(f"#refs#/{name}{n}", data=each).ref for n, each in enumerate(codes)]
                file.create_dataset(name, data=[cells], dtype=h5py.ref_dtype)
            else:
                file.create_dataset(name, data=values, compression="gzip", chunks=True)
    data = out.getvalue()
    return b"MATLAB 7.3 MAT-file".ljust(512) + data[512:] if matlab else data


def write(files, root="raw"):
    for name, data in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    return Path(root)


def without(files, part):
    return {name: data for name, data in files.items() if part not in name}


def untidy(text):
    """The same table with a byte-order mark, CRLF, blank lines and tabs."""
    return "\ufeff" + text.replace(" ", " \t").replace("\n", "\r\n\r\n")


def source(*roots):
    return Source(roots, Scratch(Path("scratch")))


def listed(names):
    """A tree that has these names, for a scan that reads no file. `zipfile` takes seconds to write a long list."""
    body, directory, names = bytearray(), bytearray(), [name.encode() for name in names]
    for name in names:
        empty = struct.pack("<5H3I2H", 20, 0x800, 0, 0, 33, 0, 0, 0, len(name), 0)
        directory += b"PK\1\2\x14\0" + empty + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name
        body += b"PK\3\4" + empty + name
    # Only Zip64's records can count over 65,535 names.
    end = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, len(names), len(names), len(directory), len(body))
    end += struct.pack("<4sIQI", b"PK\6\7", 0, len(body) + len(directory), 1)
    end += struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 0xFFFF, 0xFFFF, len(directory), len(body), 0)
    Path("names.zip").write_bytes(body + directory + end)
    return source("names.zip")


@dataclass
class Outcome:
    """What a run made of some files. `items` are those of the scan, and the rest comes from the store."""

    dataset: Dataset
    items: dict
    samples: dict
    skipped: dict
    rejected: dict
    counts: dict
    notes: str

    @property
    def only(self):
        assert not self.rejected, self.rejected
        (sample,) = self.samples.values()
        return sample

    @property
    def splits(self):
        return {id: item.split for id, item in self.items.items()}

    def assert_rejected(self, file, reason):
        (error,) = self.rejected.values()
        assert error.file.endswith(file)
        assert reason in error.reason


def scanned(name, raw, **options):
    return list(configured(registry.find(name), options).scan(raw))


def run(name, files, **options):
    """Run a recipe on `files`, which is a folder or a mapping from path to content.

    One more sample, which always converts, makes the run end with a store even if it can use none of the files.
    """
    if isinstance(files, dict):
        files = write(files, f"raw{len(list(Path().glob('raw*')))}")
    kind, items, datasets = registry.find(name), {}, []
    scan, convert, describe = kind.scan, kind.convert, kind.described

    def scan_more(recipe, raw):
        yield Item(SPARE, SPARE, "train", dict.fromkeys(kind.needs, File(SPARE, __file__, 1, "")))
        for found in scan(recipe, raw):
            items.update({found.id: found} if isinstance(found, Item) else {})
            yield found

    def convert_more(recipe, files):
        return {} if files.id == SPARE else convert(recipe, files)

    def described(recipe, raw):
        datasets.append(describe(recipe, raw))
        return datasets[-1]

    out = Path(tempfile.mkdtemp(dir="."), "store.zarr")
    with mock.patch.multiple(kind, scan=scan_more, convert=convert_more, described=described):
        settings = {"manifest": f"{out}.json", "max_rejected": 1, "workers": 0, "quiet": True}
        manifest = prep.run(kind, files, out, **settings, **options).manifest
    store, rows = prep.open(out), manifest.table.to_pylist()
    assert len({row["id"] for row in rows}) == len(rows)
    return Outcome(
        datasets[0],
        items,
        {id: store.arrays(id, store.attributes.fields) for id in items if id in store},
        {row["id"]: row["reason"] for row in rows if row["status"] == "skipped"},
        {r["id"]: Damaged(r["reason"], r["detail"], r["file"]) for r in rows if r["status"] == "rejected"},
        manifest.summary.counts,
        "".join(f"{note}\n" for note in manifest.summary.notes),
    )


def assert_same(first, second):
    assert first.samples and first.samples.keys() == second.samples.keys()
    assert first.splits == second.splits
    for id, sample in first.samples.items():
        assert sample.keys() == second.samples[id].keys()
        for name, values in sample.items():
            np.testing.assert_array_equal(values, second.samples[id][name], strict=True)


def assert_looks_like(decoded, pixels):
    """Equal but for JPEG's loss."""
    assert decoded.shape == pixels.shape
    assert np.abs(decoded.astype(int) - pixels).mean() < 4


def npy(values, **options):
    np.save(out := io.BytesIO(), values, **options)
    return out.getvalue()


def assert_values(array, expected, tolerance=1e-6):
    """`expected` has values by row and column."""
    np.testing.assert_allclose([array[place] for place in expected], list(expected.values()), tolerance)


def assert_pose(pose, rows):
    """`rows` are the first three, to six decimals."""
    np.testing.assert_allclose(pose, [*rows, [0, 0, 0, 1]], rtol=0, atol=2e-6)
