"""`--slurm`, with stand-ins for SLURM's commands that run the real job script. With PREP_SLURM=1, on a real SLURM."""

import os
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import prep
from prep.cluster import jobscript, slurm
from tests import toy
from tests.cluster.test_clusters import listening
from tests.support import TOY, not_pausing, start, until

LOOPBACK = next(name for name in psutil.net_if_addrs() if name.startswith("lo"))
FILE = f'interface = "{LOOPBACK}"\ncores = 1\nmemory = "2GB"\nwalltime = "10:00"\n'
STAND_INS = {
    "sbatch": """
id=$$; cp "$1" "$0.$id"
eval "log=$(sed -n 's/^#SBATCH --output=//p' "$1")"; log=${log//%j/$id}
setsid bash "$0.$id" >"${log//%%/%}" 2>&1 </dev/null &
echo "$id $!" >>"$0.jobs"; echo "Submitted batch job $id"
""",
    "squeue": """
while read -r id process; do
    grep -qs '^State:.[^Z]' /proc/$process/status && echo "$id RUNNING None"
done <"${0%/*}/sbatch.jobs"
true
""",
    "scancel": """
for id; do kill -TERM -- "-$(sed -n "s/^$id //p" "${0%/*}/sbatch.jobs")"; done
""",
}


@pytest.fixture(autouse=True)
def commands(tmp_path, monkeypatch):
    """Works in a folder whose name a shell would cut."""
    (tmp_path / "bin").mkdir()
    for name, script in {} if os.environ.get("PREP_SLURM") else STAND_INS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/bash{script}")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "bin/sbatch.jobs").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    (tmp_path / "R&D 100% depth").mkdir()
    monkeypatch.chdir(tmp_path / "R&D 100% depth")
    Path("slurm.toml").write_text(FILE)


def queued():
    listed = subprocess.run(["squeue", "--noheader", "--format=%i %T"], capture_output=True, text=True).stdout
    return [line.split()[0] for line in listed.splitlines()]


def test_a_job_that_ends_mid_run_is_replaced(run, raw):
    command = ["run", TOY, "--raw", raw, "--out", "far.zarr", "--pause", 0.15, "--slurm", "slurm.toml", "--workers", 1]
    process = start(*command, env=dict(os.environ))
    assert process.stderr.readline().startswith("Dashboard: http://127.0.0.1:")
    until(lambda: list(Path("far.zarr.prep-build/_prep").glob("shard-*.parquet")))
    assert listening(psutil.Process(process.pid)) == {"127.0.0.1"}
    subprocess.run(["scancel", *(first := queued())], check=True)
    errors = process.communicate()[1]
    assert process.returncode == 0 and f"SLURM job {first[0]} " in errors, errors
    assert len(list(Path().glob("slurm-*.out"))) == 2 and not list(Path().glob(".prep-keys-*"))
    with not_pausing(0.15):
        assert prep.Manifest.load("manifests/far.json").summary == run(pause=0.15).manifest.summary
    until(lambda: not queued(), 60, 0.2)


def test_ctrl_c_while_jobs_wait_cancels_them(raw):
    Path("slurm.toml").write_text(FILE + 'job_script_prologue = "sleep 100"')
    process = start("run", TOY, "--raw", raw, "--slurm", "slurm.toml", "--workers", 2, env=dict(os.environ))
    assert any("Waiting for a worker to join (CPU jobs: 2 " in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130
    until(lambda: not queued(), 30, 0.2)


def test_jobs_that_keep_failing_end_the_run_with_their_log(run, monkeypatch):
    monkeypatch.setattr(slurm, "_PAUSES", (0, 0, 0))
    monkeypatch.setattr(slurm, "_SOONEST_QUERY", 0.1)
    Path("slurm.toml").write_text(FILE + 'job_script_prologue = "echo module cuda not found; exit 1"')
    with pytest.raises(prep.PrepError, match=r"(?s)keep failing.*before its workers joined.*\n  module cuda not found"):
        run(slurm="slurm.toml", workers=1)
    assert len(list(Path().glob("slurm-*.out"))) == 3


def test_the_log_is_found_where_a_directive_puts_it():
    Path("slurm.toml").write_text(
        FILE + 'job_extra_directives = ["-o out-%j", "--exclusive", "--error=logs/%x-%J.err"]'
    )
    assert jobscript.read("slurm.toml")[0].log("7") == os.path.abspath("logs/prep-7.err")


def test_a_passing_refusal_of_a_replacement_costs_no_job(monkeypatch):
    answers = ["Submitted batch job 1", "", *[OSError("the controller is down")] * 5, "Submitted batch job 2"]

    def call(*command):
        if isinstance(answer := answers.pop(0), OSError):
            raise answer
        return answer

    monkeypatch.setattr(slurm, "_call", call)
    monkeypatch.setattr(slurm, "_PAUSES", (0, 0, 0))
    monkeypatch.setattr(slurm, "_REFUSAL_PAUSE", 0)
    jobs = slurm.Jobs("CPU", jobscript.read("slurm.toml")[0], 1, lambda *_: "", print)
    states = [jobs.tend(SimpleNamespace(look=dict, known={})) for _ in range(8)]
    assert states == ["1 submitted", "", *["1 refused by sbatch (the controller is down)"] * 5, "1 submitted"]


def test_a_refusal_by_sbatch(run, tmp_path):
    (tmp_path / "bin/sbatch").write_text("#!/bin/bash\necho 'invalid partition' >&2; exit 1\n")
    (tmp_path / "bin/sbatch").chmod(0o755)
    with pytest.raises(prep.PrepError, match="invalid partition"):
        run(slurm="slurm.toml", workers=1)


CARD = """
from prep.cluster import gpus

gpus.visible = lambda: (["a stand-in"], None)
gpus.claim = lambda index: None
"""
WHERE = """
import os
from dataclasses import dataclass
import prep

@dataclass(frozen=True)
class Where(prep.Pass):
    writes = (prep.fields.TIME.but(name="in_gpu_job"),)

    def apply(self, samples):
        return [float("HAS_CARD" in os.environ)] * len(samples)
"""


def test_a_build_gives_its_passes_gpu_jobs_of_their_own():
    Path("card.py").write_text(CARD)
    Path("where.py").write_text(WHERE)
    shutil.copy(TOY, "toy.py")
    toy.write(Path("data/raw/toy"))
    table = (
        f'[gpu]\njob_script_prologue = "export HAS_CARD=1"\nworker_extra_args = ["--preload", "{Path.cwd()}/card.py"]'
    )
    Path("slurm.toml").write_text(FILE + table)
    Path("prep.toml").write_text('[defaults]\nslurm = "slurm.toml"\n[store.a]\nrecipe = "toy.py"\nderive = "where.py"')
    report = prep.build(gpu=True, workers=1, quiet=True)
    assert report.ok, report
    assert [sample["in_gpu_job"] for sample in prep.open("data/stores/a.zarr")] == [1] * 16
    assert len(list(Path().glob("slurm-*.out"))) == 2
    until(lambda: not queued(), 60, 0.2)


def test_text_reaches_the_worker_as_it_was_written(monkeypatch):
    monkeypatch.setenv("NODE_DISK", "/a b")
    Path("my python").write_text('#!/bin/bash\nprintf "%s\\n" "$@"')
    Path("my python").chmod(0o755)
    Path("slurm.toml").write_text(
        f"""{FILE}python = "{Path.cwd()}/my python"
local_directory = "${{NODE_DISK:-/tmp}}/R&D `date` $(date)"
job_script_prologue = "echo one line"
worker_extra_args = ["--resources GPU=1", "--preload", "it's; here.py"]
"""
    )
    script = jobscript.read("slurm.toml")[0].script("tls://here", "job", ["--tls-key", "R&D depth/key"])
    words = subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True).stdout.splitlines()
    after = dict(zip(words, words[1:], strict=False))  # noqa: RUF007
    assert words[0] == "one line" and after["--local-directory"] == "/a b/R&D `date` $(date)"
    assert (after["--tls-key"], after["--resources"], after["--preload"]) == ("R&D depth/key", "GPU=1", "it's; here.py")
    assert (after["--lifetime"], after["--lifetime-stagger"]) == ("450s", "30s")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(90, 5400), ("1:30", 90), ("04:00:01", 14401), ("2-12", 216000), ("1-0:30", 88200), ("UNLIMITED", 0)],
)
def test_each_form_of_walltime(text, seconds):
    assert jobscript.seconds(text) == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cores = 1", "must set interface, memory, walltime"),
        ("cores =", "Cannot read"),
        (FILE.replace(LOOPBACK, "zz9"), "zz9"),
        (FILE.replace('"10:00"', "04:00:00"), "`walltime` must be minutes, or text"),
        (FILE.replace("10:00", "4h"), "not '4h'"),
        (FILE.replace("2GB", "lots"), "lots"),
        (FILE + "processes = 2", "no more than `cores`"),
        (FILE + "job_script_prologue = [1]", "must be text, or a list"),
        (FILE + 'job_name = "a\\nrm b"', "one line of text"),
        (FILE + "[gpu]\njob = 2", r"\[gpu\]: `job` is not a key. Did you mean `jobs`"),
    ],
)
def test_a_faulty_file(run, text, message):
    Path("slurm.toml").write_text(text)
    with pytest.raises(prep.PrepError, match=message):
        run(slurm="slurm.toml", workers=1)
