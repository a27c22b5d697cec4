"""The script that a user would write in place of `prep export STORE OUT --as webdataset`, on two processes."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor

import cv2
import webdataset

import prep


def write(store_path: str, out: str, part: int, parts: int) -> None:
    cv2.setNumThreads(1)
    store = prep.open(store_path)
    with webdataset.TarWriter(f"{out}/{part:06}.tar") as shard:
        for position in range(part, len(store), parts):
            sample = store[position]
            photo = cv2.imencode(".png", cv2.cvtColor(sample["rgb"], cv2.COLOR_RGB2BGR))[1].tobytes()
            cameras = {name: sample[name].tolist() for name in ("intrinsics", "pose") if name in sample}
            files = {"rgb.png": photo, "depth.npy": store.metres(sample["depth"]), "json": cameras}
            shard.write({"__key__": f"{position:08}", **files})


if __name__ == "__main__":
    os.makedirs(sys.argv[2])
    with ProcessPoolExecutor(2) as processes:
        for done in [processes.submit(write, sys.argv[1], sys.argv[2], part, 2) for part in range(2)]:
            done.result()
