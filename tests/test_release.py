"""Today's code against the released code, which comes from git's history.

What users stored with the release must open, and what they wrote against it must run.
"""

import gzip
import inspect
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import released_code
import soundfile
import soxr
from released_code import run_command
from support import RATE, ROOT, distance, read_json, read_rows, shell, voice, write_table, write_tones, write_wav

from pyparaling import read_ark
from pyparaling.corpora.data import load_data

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("release")]  # one process makes the released files
RELEASE = "991f077"
EXAMPLE = re.compile(r"^```(bash|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# The last word of each command is its output. tones.csv is synthetic, and speech.csv is a part of EmoDB.
WRITING = """
prepare table split.csv manifests
prepare table --format kaldi split.csv kaldi
features tones.csv features
align --lexicon lexicon.txt --states 12 --gaussians 12 --held-out s3 --textgrids tones.csv aligner
train hybrid --layers 2 --width 8 --batch-size 32 --epochs 10 --features features tones.csv aligner hybrid
train xvector --width 4 --epochs 2 tones.csv xvector
teach --teacher hybrid --hours 0.0008 tones.csv distillation
train compact --layers 2 --width 8 --batch-size 2 --epochs 10 distillation compact
pack compact packed
decode hybrid tones.csv aligner decoding
embed --precision float32 speech.csv vectors
embed --precision float32 --model hybrid --layers all --pool mean,std --frames tones.csv blocks
embed --model fbank tones.csv fbank
aggregate --pool all blocks/layer1.scp pooled
evaluate --scale speaker --decision posterior --balance downsample split.csv blocks evaluation
study --baseline fbank --control pooled tones.csv blocks study
compare --model hybrid --model fbank tones.csv comparison
fit --precision float32 speech.csv shipped_classes
fit --precision float32 --no-controls --regression --label-column age --layers 4 speech.csv shipped_regression
fit --precision float32 --no-controls --model hybrid tones.csv own_classes
fit --precision float32 --no-controls --model packed --regression --label-column hertz tones.csv own_regression
summarize fit --kind paper --bins 2 sentences.csv paper_summariser
summarize fit --kind hybrid --bins 2 sentences.csv hybrid_summariser
summarize run --budget 0.5 paper_summariser sentences.csv summary
export --force vectors vectors.csv
export --force vectors vectors.npz
""".strip().splitlines()

CLASSIFIERS = ("shipped_classes", "shipped_regression", "own_classes", "own_regression")
PREDICTING = [
    *(f"predict --precision float32 {name} formats" for name in CLASSIFIERS),
    "predict --precision float32 --timeline shipped_classes long.wav",
    "predict --precision float32 --window 2 --hop 1.5 own_regression long.wav",
    "predict --precision float32 --model hybrid own_classes manifests",
    "predict --vectors vectors shipped_classes speech.csv",
]
EMBEDDING = [
    "embed --precision float32 formats",
    "embed --precision float32 --channel 1 formats/stereo.flac",
    "embed --precision float32 --layers 1,8 --pool all segments.csv",
    "embed --precision float32 --model hybrid-v1 formats",
    "embed --precision float32 --model untrained:compact-v1 segments.csv",
    *(f"embed --precision float32 --model {name} formats" for name in ("hybrid", "xvector", "packed", "fbank")),
    *(f"embed --model fbank {data}" for data in ("manifests", "kaldi")),
    "aggregate features/feats.scp",
]
ALIGNING = [f"align --model {name} tones.csv" for name in ("aligner", "hybrid")]
SUMMARISING = [f"summarize run {name} sentences.csv" for name in ("default", "paper_summariser", "hybrid_summariser")]
SCORING = "summarize score --format json sentences.csv summary"


class Release(NamedTuple):
    source: Path  # the released checkout
    work: Path  # the inputs, and what the released code wrote from them
    result: dict  # see released_code.py


def output_of(line):
    """The folder that the release wrote for a command that names no output."""
    return "out/" + re.sub(r"\W+", "_", line)


def write_documented_inputs(folder):
    """The files that the released manual's examples read."""
    rows = write_tones(folder)
    write_table(folder / "table.csv", rows)
    write_wav(folder / "new.wav")
    write_wav(folder / "long.wav", np.concatenate([np.pad(voice(0.6, 100 + 9 * n), (0, 6400)) for n in range(20)]))
    times = [{"start": n, "end": n + 0.4 + 0.05 * (n % 5), "label": n % 2} for n in range(20)]
    write_table(folder / "sentences.csv", [{"document": n // 5, "file": "long.wav"} | times[n] for n in range(20)])
    return rows


def write_inputs(folder, emodb):
    rows = write_documented_inputs(folder)
    rows = [
        row | {"text": row["label"], "hertz": 110 + 150 * (row["label"] == "high") + n} for n, row in enumerate(rows)
    ]
    write_table(folder / "tones.csv", rows)
    splits = {"s0": "train", "s1": "train", "s2": "dev", "s3": "test"}
    write_table(folder / "split.csv", [row | {"split": splits[row["speaker"]]} for row in rows])
    (folder / "lexicon.txt").write_text("low L\nhigh H\n")

    ages = {"03": 31, "08": 34, "11": 26, "13": 32}
    speech = []
    for speaker, age in ages.items():
        for label in "WNF":
            paths = [path for path in emodb if path.name[:2] == speaker and path.name[5] == label][:2]
            speech += [{"file": path, "speaker": speaker, "label": label, "age": age} for path in paths]
    write_table(folder / "speech.csv", speech)
    write_table(folder / "segments.csv", [{"file": emodb[-1], "start": s, "end": s + 0.75} for s in (0, 0.333, 1)])

    samples = soundfile.read(emodb[-2])[0] / 2
    stereo = soxr.resample(np.column_stack([samples, samples[::-1] / 2]), RATE, 44100)
    write_wav(folder / "formats/stereo.flac", stereo, 44100, subtype="PCM_24")
    write_wav(folder / "formats/phone.wav", soxr.resample(samples, RATE, 8000), 8000, subtype="ULAW")
    write_wav(folder / "formats/a folder/float.wav", soxr.resample(samples, RATE, 48000), 48000, subtype="FLOAT")
    write_wav(folder / "formats/padded.wav", np.pad(samples, RATE))
    write_wav(folder / "formats/noise.wav", np.random.default_rng(0).normal(0, 0.01, RATE))
    write_wav(folder / "formats/short.wav", samples[8000:8100])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shell("git", "archive", "--output", folder / "release.tar", RELEASE, cwd=ROOT)
    shell("tar", "xf", "release.tar", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def release(source, emodb, tmp_path_factory):
    work = tmp_path_factory.mktemp("work")
    write_inputs(work, emodb)
    lines = [*WRITING, *PREDICTING, SCORING]
    lines += [f"{line} {output_of(line)}" for line in (*EMBEDDING, *ALIGNING, *SUMMARISING)]
    (source / "commands.json").write_text(json.dumps(lines))
    command = [sys.executable, released_code.__file__, source / "commands.json", source / "result.json"]
    shell(*command, cwd=work, env=os.environ | {"PYTHONPATH": str(source)})
    result = read_json(source / "result.json")
    assert Path(result["source"]).is_relative_to(source)
    return Release(source, work, result)


@pytest.fixture
def in_work(release, monkeypatch):
    monkeypatch.chdir(release.work)


def assert_same_table(ours, released):
    assert len(ours) == len(released) > 0
    for row, expected in zip(ours, released, strict=True):
        assert list(row) == list(expected)
        for column, value in expected.items():
            if re.fullmatch(r"-?\d+\.\d+(e-?\d+)?", value):
                assert float(row[column]) == pytest.approx(float(value), rel=1e-4, abs=2e-4), (column, expected)
            else:
                assert row[column] == value, (column, expected)


@pytest.mark.parametrize("line", PREDICTING)
def test_released_classifiers_predict_as_they_did(release, in_work, line):
    assert_same_table(read_rows(run_command(line)), read_rows(release.result["printed"][line]))


@pytest.mark.parametrize("line", EMBEDDING)
def test_vectors_are_the_released_ones(release, in_work, line, tmp_path):
    run_command(f"{line} {tmp_path}")
    ours, released = read_ark(tmp_path), read_ark(output_of(line))
    assert list(ours) == list(released)
    for key, vector in released.items():
        assert distance(ours[key], vector) < 1e-4, key
    ours, released = (read_json(Path(folder, "blocks.json")) for folder in (tmp_path, output_of(line)))
    assert ours["blocks"] == released["blocks"]
    assert (ours["model"] or {}).get("fingerprint") == (released["model"] or {}).get("fingerprint")


@pytest.mark.parametrize("line", ALIGNING)
def test_released_aligners_align_as_they_did(release, in_work, line, tmp_path):
    run_command(f"{line} {tmp_path}")
    for name in ("words.ctm", "phones.ctm"):
        assert (tmp_path / name).read_text() == Path(output_of(line), name).read_text() != ""


@pytest.mark.parametrize("line", SUMMARISING)
def test_released_summarisers_choose_as_they_did(release, in_work, line, tmp_path):
    run_command(f"{line} {tmp_path}")
    assert_same_table(read_rows(tmp_path / "sentences.csv"), read_rows(Path(output_of(line), "sentences.csv")))


def test_a_released_summary_scores_as_it_did(release, in_work):
    ours, released = json.loads(run_command(SCORING)), json.loads(release.result["printed"][SCORING])
    assert keys_of(released) <= keys_of(ours)
    assert ours["sentences"] == released["sentences"]


@pytest.mark.parametrize("data", ["manifests", "kaldi"])
def test_released_manifests_hold_the_same_clips(release, in_work, data):
    clips = sorted((c.key, c.speaker, c.label, c.split, c.text) for c in load_data(Path(data)))
    rows = read_rows(Path("split.csv"))
    assert clips == sorted((r["file"][:-4], r["speaker"], r["label"], r["split"], r["text"]) for r in rows)


@pytest.mark.parametrize(
    "line",
    [
        "train hybrid --layers 2 --width 8 --features features --init hybrid manifests aligner",
        "train compact --layers 2 --width 8 --batch-size 2 --epochs 1 distillation",
        "pack xvector",
        "decode aligner tones.csv aligner",
        "evaluate speech.csv vectors/embeddings.scp",
    ],
)
def test_released_output_is_input_for_todays_commands(release, in_work, line, tmp_path):
    run_command(f"{line} {tmp_path}")
    assert list(tmp_path.glob("*.json"))


def keys_of(value, path=()):
    """The path to each key of a JSON value. The items of a list share their paths."""
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in {(*path, key)} | keys_of(item, (*path, key))}
    if isinstance(value, list):
        return {found for item in value for found in keys_of(item, path)}
    return set()


def what_is_missing(ours, released):
    """The columns or keys that a released file has, and today's lacks."""
    if released.suffix == ".csv" and released.parent.name != "tables":  # those are the report's prose
        headers = [path.read_text("utf-8").splitlines()[0] for path in (ours, released)]
        return [] if headers[0] == headers[1] else [f"the header {headers[1][:80]}, now {headers[0][:80]}"]
    if released.suffix == ".npz" and released.stem == "vectors":
        return sorted(set(np.load(released)) - set(np.load(ours)))
    if released.suffix == ".gz":
        records = [
            [json.loads(line) for line in gzip.decompress(p.read_bytes()).splitlines()] for p in (ours, released)
        ]
        return sorted(keys_of(records[1]) - keys_of(records[0]))
    # A classifier's record is private to `predict`, and its format has a version of its own.
    if released.suffix == ".json" and released.name != "classifier.json":
        return sorted(keys_of(read_json(released)) - keys_of(read_json(ours)))
    return []


def test_commands_run_again_over_released_folders_and_write_all_they_wrote(release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(release.work, tmp_path / "work"))
    missing = {}
    for line in WRITING:
        run_command(line)
        output = release.work / line.split()[-1]
        for released in [output] if output.is_file() else output.rglob("[!.]*"):
            ours = released.relative_to(release.work)
            if released.is_dir():
                continue
            if not ours.is_file() or ours.stat().st_mtime_ns == released.stat().st_mtime_ns:
                missing[str(ours)] = "the whole file"
            elif lost := what_is_missing(ours, released):
                missing[str(ours)] = lost
    assert not missing, json.dumps(missing, indent=1)


def is_narrower(ours, released):
    """Whether an option's type refuses a value that it accepted."""
    if "choices" in ours and not set(released.get("choices", [None])) <= set(ours["choices"]):
        return True
    for limit, sign in (("min", 1), ("max", -1)):
        if ours.get(limit) is not None and (released.get(limit) is None or sign * (ours[limit] - released[limit]) > 0):
            return True
    return False


def test_released_commands_and_options_are_accepted(release):
    commands = released_code.describe_commands()
    assert sum(map(len, release.result["commands"].values())) > 300
    for name, released_options in release.result["commands"].items():
        options = commands[name]
        for flag, released in released_options.items():
            assert flag in options, (name, flag)
            ours = options[flag]
            assert (ours["default"] or None) == (released["default"] or None), (name, flag)
            assert (ours["is_flag"], ours["nargs"]) == (released["is_flag"], released["nargs"]), (name, flag)
            assert ours["multiple"] or not released["multiple"], (name, flag)
            assert released["envvar"] in (None, ours["envvar"]), (name, flag)
            assert not is_narrower(ours["type"], released["type"]), (name, flag)
        assert not [flag for flag, option in options.items() if option["required"]], name


def test_released_python_signatures_are_accepted(release):
    functions = released_code.describe_functions()
    assert "Model.embed_all" in release.result["functions"]
    for name, released in release.result["functions"].items():
        ours = functions[name]
        positional = [parameter for parameter in released if parameter[1] != "KEYWORD_ONLY"]
        assert ours[: len(positional)] == positional, name
        defaults, released_defaults = ({p[0]: p[2] for p in parameters} for parameters in (ours, released))
        assert released_defaults.items() <= defaults.items(), name
        added = [default for key, default in defaults.items() if key not in released_defaults]
        assert repr(inspect.Parameter.empty) not in added, name


def test_python_functions_return_what_they_did(release, in_work):
    ours, released = released_code.call_python_interface(), release.result["python"]
    assert ours["names"] == released["names"]
    for name, expected in released["arrays"].items():
        assert np.shape(ours["arrays"][name]) == np.shape(expected), name
        assert distance(ours["arrays"][name], np.array(expected)) < 1e-4, name


def test_released_scripts_keep_their_options_and_stages(source):
    scripts = sorted(path for folder in ("egs/*", "steps", "local") for path in source.glob(f"{folder}/*.sh"))
    assert len(scripts) == 19
    for script in scripts:
        helps = (shell(path, "--help").out for path in (ROOT / script.relative_to(source), script))
        ours, released = (set(re.findall(r"^  (--[a-z0-9-]+|\d+) ", text, re.MULTILINE)) for text in helps)
        assert released <= ours, script


@pytest.mark.parametrize("page", ["README.md", "docs/your-corpus.md", "docs/python.md", "docs/summaries.md"])
def test_released_examples_run(source, page, tmp_path, monkeypatch):
    write_documented_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    examples = EXAMPLE.findall((source / page).read_text("utf-8"))
    assert examples
    for language, code in examples:
        if language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                run_command(line.removeprefix("pyparaling "))
