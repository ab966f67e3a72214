"""Stored vectors and cached stages belong to the audio that they were made from. All audio is synthetic."""

import shutil

import pytest
from support import ROOT, read_rows, voice, write_table, write_wav

from pyparaling.runtime.cache import STAGE_VERSIONS


@pytest.fixture
def resorted(cli, tones, tmp_path):
    """A table whose ids are its row numbers, and the same after sorting. `old` has the vectors of the first."""
    rows = read_rows(tones)
    tables = [
        write_table(tones.with_name(f"{name}.csv"), [row | {"id": f"u{n:02}"} for n, row in enumerate(own)])
        for name, own in (("old", rows), ("new", sorted(rows, key=lambda row: row["label"])))
    ]
    for table in tables:
        cli("embed", "--model", "fbank", table, tmp_path / table.stem)
    return tables


@pytest.mark.parametrize(
    "line",
    [
        "evaluate TABLE old out",
        "evaluate TABLE old/layer0_mean.scp out",
        "evaluate TABLE elsewhere.scp out",
        "evaluate TABLE exported.npz out",
        "study TABLE new old out",
        "evaluate --baseline old TABLE new out",
        "evaluate --control old TABLE new out",
        "fit --vectors old TABLE out",
        "fit --model fbank --baseline old TABLE out",
    ],
)
def test_vectors_of_other_audio_are_refused_wherever_they_enter(line, resorted, cli, refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile("old/embeddings.scp", "elsewhere.scp")
    cli("export", "old", "exported.npz")
    assert "come from other audio" in refused(*line.replace("TABLE", str(resorted[1])).split())


def test_what_is_pooled_from_features_knows_its_audio_too(resorted, cli, refused, tmp_path):
    cli("features", resorted[0], tmp_path / "features")
    cli("aggregate", tmp_path / "features/feats.scp", tmp_path / "pooled")
    assert "come from other audio" in refused("evaluate", resorted[1], tmp_path / "pooled", tmp_path / "out")
    cli("evaluate", "--no-audit", resorted[0], tmp_path / "pooled", tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "benchmark --model fbank --noise sounds TABLE",
        "benchmark --model fbank --rirs sounds TABLE",
        "train xvector --width 4 --epochs 1 --augment --musan sounds TABLE",
        "train xvector --width 4 --epochs 1 --augment --rirs sounds TABLE",
        "train compact --layers 2 --width 8 --batch-size 2 --epochs 1 --noise sounds LESSONS",
    ],
)
def test_a_changed_sound_in_a_sub_folder_redoes_the_stage(line, cli, tones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in ("noise", "music", "speech"):
        write_wav(tmp_path / "sounds" / kind / "deep/a.wav")
    lessons = ROOT / "tests/fixtures/fbc838e/distillation"
    command = [{"TABLE": tones, "LESSONS": lessons}.get(word, word) for word in f"{line} out".split()]
    cli(*command)
    assert "up to date" in cli(*command).err
    write_wav(tmp_path / "sounds/noise/deep/a.wav", voice(0.7))
    assert "up to date" not in cli(*command).err


def test_a_new_stage_version_makes_kept_output_stale(cli, tones, tmp_path, monkeypatch):
    cli("features", tones, tmp_path / "out")
    monkeypatch.setattr("pyparaling.runtime.cache._source_digest", lambda: "edited")
    assert "up to date" in cli("features", tones, tmp_path / "out").err
    monkeypatch.setitem(STAGE_VERSIONS, "features", STAGE_VERSIONS["features"] + 1)
    assert "up to date" not in cli("features", tones, tmp_path / "out").err
