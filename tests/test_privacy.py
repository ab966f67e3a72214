"""What leaves the user's machine: no telemetry, and no names or paths in the files that are deployed."""

import os
import shutil
import sys

import numpy as np
import pytest
from support import COMMAND, ROOT, read_json, read_rows, shell, voice, write_table, write_wav

QUICK = ["--no-controls", "--no-augment", "--no-audit"]
FROM_PYTHON = """
import sys, pyparaling
classifier = pyparaling.fit(sys.argv[1], "from_python", augment=False, controls=False)
print(*classifier.predict([sys.argv[2]]), len(classifier.segments(sys.argv[2])))
"""


@pytest.mark.slow
def test_nothing_opens_a_connection_or_leaves_telemetry(program, tones, tmp_path):
    (home := tmp_path / "home").mkdir()
    environment, clip = {"HOME": str(home), "PATH": os.environ["PATH"]}, tones.parent / "s0_low0.wav"
    for command in (
        [*COMMAND, "fit", tones, "c"],
        [*COMMAND, "predict", "c", clip],
        [sys.executable, "-c", FROM_PYTHON, tones, clip],
    ):
        traced = [
            program("strace"),
            "--follow-forks",
            "--seccomp-bpf",
            "--trace=connect,sendto,sendmsg,sendmmsg,execve",
        ]
        shell(*traced, "--output=calls", *command, cwd=tmp_path, env=environment)
        calls = (tmp_path / "calls").read_text()
        assert "execve" in calls and "AF_INET" not in calls
    left = [path.relative_to(home).as_posix() for path in home.rglob("*") if path.is_file()]
    assert all(name.startswith((".cache/matplotlib/", ".cache/fontconfig/")) for name in left), left


def test_a_user_may_turn_telemetry_on_again():
    code = "import os, pyparaling; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    for given, expected in (({}, "1\n"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0\n")):
        assert shell(sys.executable, "-c", code, env=given).out == expected


@pytest.mark.parametrize("prefix", ["", "untrained:"])
def test_the_deployed_files_name_no_speaker_and_no_folder(prefix, cli, refused, tones, tmp_path):
    model = shutil.copytree(ROOT / "tests/fixtures/v1/hybrid", tmp_path / "lovelace" / "network")
    record = (model / "model.json").read_text().replace("{", f'{{"teacher": {{"name": "hf:{model.parent}/t"}},', 1)
    (model / "model.json").write_text(record)
    rows = [row | {"speaker": f"lovelace{row['speaker']}"} for row in read_rows(tones)]
    folder, clip = tmp_path / "c", tones.parent / "s0_low0.wav"
    cli("fit", *QUICK, "--model", f"{prefix}{model}", write_table(tones, rows), folder)
    texts = [path.read_text() for path in (folder / "classifier.json", *folder.glob("extractor/*.json"))]
    texts += [str(array.tolist()) for array in np.load(folder / "trained_on.npz").values()]
    assert not any(name in text for text in texts for name in ("lovelace", str(tmp_path), "s0_low0"))
    assert read_json(folder / "classifier.json")["extractor"]["name"] == f"{prefix}network"
    assert "holds the names of speakers and the paths of files" in (folder / "report.html").read_text()
    others = [
        row | {"file": write_wav(tmp_path / f"{n}.wav", voice(0.5, 300 + 23 * n))} for n, row in enumerate(rows[::3])
    ]
    write_table(tmp_path / "new/t.csv", others)
    assert (
        "4 speaker(s) of the same name"
        in cli("score", "--no-audit", folder, tmp_path / "new/t.csv", tmp_path / "s").err
    )
    expected = cli("predict", folder, clip).out
    (folder / "results.json").unlink()
    if prefix:  # no copy of such a model lies in the classifier's folder
        assert "give its folder with --model" in refused("predict", folder, clip)
    assert cli("predict", *["--model", f"{prefix}{model}"] * bool(prefix), folder, clip).out == expected
