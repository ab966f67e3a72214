"""On a real Slurm. .ci/slurm starts one of a single node, and runs these."""

import getpass
import re
import shutil
import subprocess
import time

import pytest
from support import COMMAND, ROOT, shell, write_table

pytestmark = [pytest.mark.slow, pytest.mark.slurm]


def same(one, other, *names):
    return all((one / name).read_bytes() == (other / name).read_bytes() for name in names)


def test_a_recipes_output_equals_the_local_runs(program, script, tmp_path):
    program("sbatch")
    (conf := tmp_path / "conf").mkdir()
    (conf / "hybrid.conf").write_text("--width=16\n--epochs=1\n")
    (conf / "align.conf").write_text("--states=130\n--gaussians=200\n")
    (conf / "synthesize.conf").write_text("--sentences=10\n")
    command = [ROOT / "egs/demo/run.sh", "--conf", conf, "--nj", 2, "--stop-stage", 4]
    script(*command, "--work", tmp_path / "local")
    shutil.copytree(tmp_path / "local/data", tmp_path / "slurm/data")
    shell(*command, "--work", tmp_path / "slurm", "--cluster", "slurm", "--stage", 2, timeout=900)
    names = ("tri/ali.ark", "feats/feats.ark", "hybrid_ali/phones.ctm", "hybrid/model.safetensors")
    assert same(tmp_path / "local/exp", tmp_path / "slurm/exp", *names)
    assert [log.read_text().count("finished part 1") for log in (tmp_path / "slurm/exp/log/feats").glob("*.out")] == [
        1,
        1,
    ]


def test_a_cancelled_job_is_named_and_only_its_work_is_done_again(program, emodb, tmp_path):
    program("sbatch")
    table = write_table(tmp_path / "table.csv", [{"file": path} for path in emodb[::3]])  # a dozen parts
    command = [*COMMAND, "embed", "--precision", "float32", "--nj", "2", table]
    shell(*command, tmp_path / "local")
    command += ["--cluster", "slurm", "--slurm-options", "time=10", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        assert "sent 2 job" in run.stderr.readline()
        job = max(shell("squeue", "--noheader", "--format=%i", "--user", getpass.getuser()).out.split(), key=int)
        while "RUNNING" not in shell("squeue", "--noheader", "--format=%T", "--job", job).out:
            time.sleep(0.05)
        shell("scancel", "--full", "--signal=KILL", job)
        messages = run.stderr.read()
    assert run.returncode == 1
    assert re.fullmatch(rf"error: the Slurm job {job} \(\S+\) failed or was cancelled.*\n", messages)
    assert not (tmp_path / "out").exists()
    finished = len(list(tmp_path.glob(".out.partial/*/embedding/*.json")))
    shell(*command, timeout=600)
    assert same(tmp_path / "local", tmp_path / "out", "embeddings.ark")
    parts = sum(log.read_text().count("finished part") for log in (tmp_path / "log/out").glob("*.out"))
    assert finished >= 5
    assert parts < 2.5 * finished  # all again would be three times as many


def test_a_refused_job_gets_one_line(program, tones, tmp_path):
    program("sbatch")
    messages = shell(
        *COMMAND, "features", "--cluster=slurm", "--slurm-options=partition=none", tones, tmp_path / "out", status=1
    )
    assert messages.err.splitlines()[-1].startswith("error: --cluster slurm: sbatch refused a job")
