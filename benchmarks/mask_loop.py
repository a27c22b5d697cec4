"""The rival of `prep masks`: the same network and filters on one photo at a time, in float32, on all cores."""

import sys
from pathlib import Path

import numpy as np

import prep
from prep.masks import filters, weights
from prep.masks.layers import prepared
from prep.masks.predict import Predictor
from prep.masks.settings import Settings

if __name__ == "__main__":
    store, out = prep.open(sys.argv[1]), Path(sys.argv[2])
    predictor = Predictor(weights.fetch(None), sys.argv[3], float32=True)
    settings = Settings(store.attributes.mask_classes)
    out.mkdir(exist_ok=True)
    for id in store.ids:
        sample = store.read(id, ("rgb", "depth", "sky", "render"))
        (probabilities,) = predictor.predict([prepared(sample["rgb"])])
        maps = sample["rgb"], store.metres(sample["depth"]), sample["sky"], sample.get("render")
        np.save(out / f"{id}.npy", filters.terrain(probabilities, predictor.classes, settings, *maps).terrain)
