"""Configuration files: a curriculum's, and that of --slurm."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import psutil
import pytest

from prep import PrepError
from prep.cluster.clients import Cluster, ClusterOptions
from prep.cluster.progress import Progress
from prep.training import Curriculum, config

SAVED = """
seed = 7
batch_size = 2
size = [8, 12]
[[stage]]
name = "first"
steps = 3
cover = [0.5, 1]
store = [{name = "sintel", weight = 4, modalities = ["depth", "shading"]}, {name = "sintel", weight = 2.0, share = 1}]
[[stage]]
epochs = 2
size = 8
cover = false
depth = "metres"
store = [{path = "stores/geopose3k.zarr", share = 0.5, having = ["terrain"]}]
"""
STAGE = '[[stage]]\nname = "one"\nsteps = 1\n'
STORE = STAGE + '[[stage.store]]\nname = "nyu"\n'


def read(text, **overrides):
    Path("plan.toml").write_text(text)
    return config.read("plan.toml", "stores", overrides)


def test_states_that_release_0_2_0_saved_still_load():
    """The fingerprints and ids are what that release gave for this file and these stores."""
    with tarfile.open(Path(__file__).parents[1] / "released/0.1.0.tar.xz") as archive:
        archive.extractall(filter="data")
    Path("plan.toml").write_text(SAVED)
    curriculum = Curriculum("plan.toml", stores="stores")
    for step, fingerprint in [(0, "539b86f1f56dc2e9"), (4, "3bbcbc85cab486fa"), (2, "c7562c7289695982")]:
        curriculum.load_state_dict({"step": step, "fingerprint": fingerprint})
    assert [batch["id"][0] for batch in curriculum] == ["alley_2/frame_0001", "28561570606"]


def test_arguments_win_over_a_stage_and_a_stage_over_the_file():
    text = f"seed = 3\nsize = 8\nflip = false\nbatch_size = 2\n{STAGE}size = [4, 6]\nbatch_size = 3\n"
    seed, (stage,) = read(text + 'store = [{path = "far/nyu.zarr"}, {name = "tum"}]', batch_size=5, epochs=2, seed=0)
    assert (seed, stage.size, stage.flip, stage.batch_size, stage.steps, stage.epochs) == (0, (4, 6), False, 5, None, 2)
    assert [(store.name, store.path) for store in stage.sources] == [
        ("nyu", "far/nyu.zarr"),
        ("tum", "stores/tum.zarr"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"sead = 1\n{STORE}", "plan.toml: `sead` is not a key. Did you mean `seed`?"),
        (f"zzz = 1\n{STORE}", "The keys here are seed, stage, batch_size,"),
        (f"seed = 1.5\n{STORE}", "`seed` must be a whole number, not 1.5."),
        (f"size = [8]\n{STORE}", "`size` must be pixels, or [height, width], not [8]."),
        (f"size = [8, 0]\n{STORE}", "`size` must be pixels"),
        (f"cover = true\n{STORE}", "`cover` must be [lowest, highest], above 0 and at most 1, or false, not True."),
        (f"cover = [0.9, 0.5]\n{STORE}", "or false, not [0.9, 0.5]."),
        (f"cover = [0.5, 2]\n{STORE}", "or false, not [0.5, 2]."),
        (f'depth = "meters"\n{STORE}', '`depth` must be "metres" or "stored", not \'meters\'.'),
        (f"{STAGE}flip = 1", "plan.toml, stage one: `flip` must be true or false, not 1."),
        (f"{STAGE}epochs = 0", "`epochs` must be a whole number above 0, not 0."),
        (f'{STAGE}[[stage.stores]]\nname = "nyu"', "Did you mean `store`?"),
        (f'{STAGE}[stage.store]\nname = "nyu"', "`store` must be tables in [[double brackets]]"),
        (f'{STAGE}store = ["nyu"]', "`store` must be tables in [[double brackets]]"),
        (f"{STORE}weight = inf", "plan.toml, stage one, store nyu: `weight` must be a number above 0, not inf."),
        (f"{STORE}weight = nan", "`weight` must be a number above 0"),
        (f"{STORE}share = 2", "`share` must be a number above 0, and at most 1"),
        (f'{STORE}path = ""', "`path` must be text, not ''."),
        (f'{STORE}having = "sky"', "`having` must be a list of fields"),
        (f'{STORE}modalities = ["flow", "flow"]', "each once, not ['flow', 'flow']."),
        ("seed = " + "[" * 5000, "not TOML"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_a_mistake_in_a_curriculum_is_named(text, message):
    with pytest.raises(PrepError) as caught:
        read(text)
    assert message in str(caught.value)


def test_a_mistyped_argument_is_named():
    with pytest.raises(PrepError, match=r"^Curriculum: `step` is not a key. Did you mean `steps`"):
        read(STORE, step=3)


def submit(**keys):
    loopback = next(name for name in psutil.net_if_addrs() if name.startswith("lo"))
    keys = {"interface": f'"{loopback}"', "cores": 1, "memory": '"1GB"', "walltime": 10} | keys
    Path("slurm.toml").write_text("".join(f"{key} = {value}\n" for key, value in keys.items()))
    with Cluster(ClusterOptions(1, slurm="slurm.toml", dashboard="0"), Progress.new(quiet=True), None) as cluster:
        cluster.crew(gpu=False)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("interface", '["lo"]', "must be a network interface"),
        ("cores", '"8"', "must be a whole number above 0"),
        ("memory", "true", "must be a size"),
        ("walltime", "04:00:00", 'must be minutes, or text such as "04:00:00"'),
        ("job_script_prologue", "3", "must be text, or a list"),
        ("worker_interface", "0", "must be one line of text"),
        ("qeue", '"short"', "is not a key. Did you mean `queue`"),
        ("security", "false", "is not a key"),
    ],
)
def test_a_mistake_in_a_slurm_file_is_named(key, value, message):
    with pytest.raises(PrepError, match=f"slurm.toml: `{key}` {message}"):
        submit(**{key: value})


def test_one_text_in_place_of_a_list_stays_whole(tmp_path, monkeypatch):
    Path("sbatch").write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/job.sh\necho "invalid partition" >&2\nexit 1\n')
    Path("sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(PrepError, match="invalid partition"):
        submit(job_script_prologue='"module load gcc"', job_extra_directives='"--qos=a"', job_directives_skip='"--mem"')
    script = Path("job.sh").read_text()
    assert {"module load gcc", "#SBATCH --qos=a", "#SBATCH -n 1"} <= set(script.splitlines()) and "--mem=" not in script


def test_training_without_torch_gives_the_pip_command():
    code = "import sys; sys.modules['torch'] = None; import prep.training"
    last = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert last.startswith("ModuleNotFoundError: prep.training needs") and 'pip install "depth-prep[torch]"' in last
