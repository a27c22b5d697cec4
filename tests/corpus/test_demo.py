"""The project's own corpus file, and the manifests that are committed with it."""

import shutil
from pathlib import Path

import prep
from prep import demo
from prep.corpus import file as corpus_file
from tests.support import snapshot

ROOT = Path(__file__).parents[2]


def test_a_clone_is_held_to_the_committed_manifests(demo_folder, cli):
    shutil.copy(ROOT / "prep.toml", ".")
    shutil.copytree(ROOT / "manifests", "manifests")
    shutil.copytree(demo_folder / "raw", "data/demo/raw")
    # The demo has just run the network on these, and a second time would show nothing more.
    for name in ("geopose3k", "lsar"):
        shutil.copytree(demo_folder / f"stores/{name}.zarr", f"data/replay/{name}.zarr")
    committed, done = snapshot("manifests"), cli("build", "--locked", "--workers", 0)
    assert done.returncode == 0 and corpus_file.read("prep.toml").entries.keys() == {*demo.NAMES}, done.stdout

    first, second = sorted(Path("data/demo/raw/sintel").rglob("*.dpt"))[:2]
    shutil.copy(first, second)
    done = cli("build", "sintel", "--locked", "--workers", 0)
    assert done.returncode == 1 and f"source bytes: {second.parent.name}/{second.stem}\n" in done.stdout
    assert snapshot("manifests") == committed and prep.verify("data/replay/sintel.zarr", workers=0, quiet=True).ok
