"""What users stored with a release opens, and gives what it gave then. `released_files.py` froze the fixtures."""

import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from released_files import PLACE, WRITING, lines_of, outcome_of, ready_answers, replace_path, run_command, write_inputs
from support import ROOT, distance, load_scp, read_json, read_rows, write_table

from pyparaling.data.loading import load_data
from pyparaling.runtime.cache import STAGE_VERSIONS
from pyparaling.scoring.results import Results

pytestmark = pytest.mark.slow
APPENDED = ("channel", "label_source")  # columns of `predict` since fbc838e
FROZEN = {name: ROOT / "tests" / "fixtures" / name for name in ("991f077", "b9a40b7", "fbc838e")}
EXPECTED = {name: read_json(folder / "expected.json") for name, folder in FROZEN.items()}


@pytest.fixture(scope="module")
def folders(emodb, tmp_path_factory):
    found = {}
    for name, frozen in FROZEN.items():
        found[name] = shutil.copytree(frozen, tmp_path_factory.mktemp(name) / "work")
        replace_path(found[name], PLACE, found[name])
        write_inputs(found[name], emodb)
    return found


@pytest.fixture(params=FROZEN)
def in_release(request, folders, monkeypatch):
    monkeypatch.chdir(folders[request.param])


def assert_same_table(ours, released):
    assert len(ours) == len(released) > 0
    for row, expected in zip(ours, released, strict=True):
        assert (
            [name for name in row if name not in APPENDED or name in expected]
            == list(row)[: len(expected)]
            == list(expected)
        )
        if "start" in expected and row.get("id") != expected.get(
            "id"
        ):  # a segment has an id of its own; see CHANGELOG.md
            times = "-".join(f"{round(1000 * float(expected[name])):07d}" for name in ("start", "end"))
            assert row["id"].startswith(expected["id"] + "-") and row["id"].endswith(times)
            row = row | {"id": expected["id"]}
        for column, value in expected.items():
            if re.fullmatch(r"-?\d+\.\d+(e-?\d+)?", value):
                assert float(row[column]) == pytest.approx(float(value), rel=1e-4, abs=2e-4), (column, expected)
            else:
                assert row[column] == value, (column, expected)


@pytest.mark.parametrize(("release", "line"), [(name, line) for name, lines in EXPECTED.items() for line in lines])
def test_commands_give_what_the_release_gave(release, line, folders, monkeypatch):
    monkeypatch.chdir(folders[release])
    ours, expected = outcome_of(line), EXPECTED[release][line]
    if isinstance(expected, dict):
        assert list(ours) == list(expected)
        for key, vector in expected.items():
            assert distance(ours[key], np.array(vector)) < 1e-4, key
    elif line.startswith("align"):
        assert ours == expected != ""
    else:
        assert_same_table(read_rows(ours), read_rows(expected))


@pytest.mark.parametrize("data", ["manifests", "kaldi"])
def test_manifests_hold_the_same_clips(in_release, data):
    clips = sorted((c.key, c.speaker, c.label, c.split, c.text) for c in load_data(Path(data)))
    rows = read_rows(Path("split.csv"))
    assert clips == sorted((r["file"][:-4], r["speaker"], r["label"], r["split"], r["text"]) for r in rows)


@pytest.mark.parametrize(
    "line",
    [
        "train hybrid --layers 2 --width 4 --init hybrid manifests aligner",
        "train compact --layers 2 --width 8 --batch-size 2 --epochs 1 distillation",
        "pack xvector",
        "decode aligner tones.csv aligner",
        "evaluate tones.csv vectors/embeddings.scp",
    ],
)
def test_released_output_is_input_for_todays_commands(in_release, line, tmp_path):
    run_command(f"{line} {tmp_path}")
    assert list(tmp_path.glob("*.json"))


def test_results_and_summaries_open(in_release):
    for path in Path().glob("*/results.json"):
        stored = read_json(path)
        if "warnings" in stored:  # no command reads the first release's results
            lost = keys_of(stored) - keys_of(json.loads(json.dumps(Results.from_json(stored).to_json())))
            assert {key[0] for key in lost} <= {"format", "format_version", "pyparaling", "rebalanced"}, path
    assert json.loads(run_command("summarize score --format json sentences.csv summary"))["sentences"] == 20


@pytest.mark.parametrize("release", ["b9a40b7", "fbc838e"])
def test_a_released_classifier_still_knows_its_training_clips(
    release, folders, emodb, cli, refused, monkeypatch, tmp_path
):
    monkeypatch.chdir(folders[release])
    assert "trained on all 24" in refused("score", "--no-audit", "fbank_classes", "speech.csv", tmp_path)
    others = [path for path in emodb if path.name[:2] in ("03", "08") and path.name[5] in "WN" and path.name[2] == "b"]
    rows = [{"file": path, "speaker": path.name[:2], "label": path.name[5]} for path in others]
    said = cli("score", "--no-audit", "fbank_classes", write_table(tmp_path / "t.csv", rows), tmp_path / "out").err
    assert "trained on 2 speaker(s)" in said


def test_a_released_adapted_classifier_knows_the_clips_of_its_start(folders, emodb, refused, monkeypatch, tmp_path):
    monkeypatch.chdir(folders["fbc838e"])
    rows = [{"file": path, "speaker": "09", "label": "angry"} for path in emodb if re.match("09...W", path.name)]
    assert f"trained on all {len(rows)}" in refused(
        "score", "adapted_classes", write_table(tmp_path / "t.csv", rows), tmp_path / "o"
    )


def test_the_ready_classifiers_give_what_the_release_gave():
    released, ours = read_json(FROZEN["fbc838e"] / "ready.json"), ready_answers()
    assert len(released) == 4
    for name, answers in released.items():
        np.testing.assert_allclose(ours[name], answers, atol=1e-4)


def test_features_that_change_get_a_new_stage_version(folders, monkeypatch, tmp_path):
    """A recipe keeps its features until the number changes. So when this fails, raise it, and freeze them again."""
    monkeypatch.chdir(folders["fbc838e"])
    run_command(f"features two.csv {tmp_path}")
    ours, released = (load_scp(folder / "feats.scp") for folder in (tmp_path, Path("features")))
    is_same = all(distance(ours[key], matrix) < 1e-4 for key, matrix in released.items())
    assert is_same == (STAGE_VERSIONS["features"] == 0)


def keys_of(value, path=()):
    """The path to each key of a JSON value. The items of a list share their paths."""
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in {(*path, key)} | keys_of(item, (*path, key))}
    if isinstance(value, list):
        return {found for item in value for found in keys_of(item, path)}
    return set()


def what_is_missing(ours, released):
    """The columns or keys that a released file has, and today's lacks."""
    if released.suffix == ".csv":
        now, then = (list(read_rows(path)[0]) for path in (ours, released))
        return [] if now[: len(then)] == then else [f"the header {then}, now {now}"]
    if released.suffix == ".gz":
        records = [
            [json.loads(line) for line in gzip.decompress(p.read_bytes()).splitlines()] for p in (ours, released)
        ]
        return sorted(keys_of(records[1]) - keys_of(records[0]))
    # A classifier's record is private to `predict`, and its format has a version of its own.
    if released.suffix == ".json" and released.name != "classifier.json":
        removed = {("rebalanced",)}  # with the sparing of speakers; see CHANGELOG.md
        return sorted(keys_of(read_json(released)) - keys_of(read_json(ours)) - removed)
    return []


def test_todays_commands_write_all_that_the_last_release_wrote(emodb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path, emodb)
    frozen, missing, covered = FROZEN["fbc838e"], {}, set()
    for line in lines_of(WRITING):
        # Most fits differ only in their model, and write the same keys.
        folder = frozen / line.split()[-1]
        keys = {
            (path.relative_to(folder), key) for path in folder.rglob("results.json") for key in keys_of(read_json(path))
        }
        keys |= {path.relative_to(folder) for path in folder.rglob("*.*")}
        if line.startswith("fit") and keys <= covered:
            continue
        covered |= keys if line.startswith("fit") else set()
        run_command(line.replace("fit", "fit --augment", 1) if "--init" in line else line)  # then the default
        for released in folder.rglob("*.*"):
            ours = released.relative_to(frozen)
            if lost := what_is_missing(ours, released) if ours.is_file() else "the whole file":
                missing[str(ours)] = lost
    assert not missing, json.dumps(missing, indent=1)
