"""The preparation of egs/svd, on a synthetic corpus in the official layout. Praat writes its NSP files."""

import importlib.util
import zipfile
from itertools import permutations
from pathlib import Path

import numpy as np
import parselmouth
import pytest
import soundfile
from click.testing import CliRunner
from support import read_rows, voice, write_table

spec = importlib.util.spec_from_file_location("prepare_svd", Path(__file__).parents[1] / "egs/svd/prepare.py")
prepare = importlib.util.module_from_spec(spec)
spec.loader.exec_module(prepare)

SESSIONS = [
    ("1", "n", "1999-01-01", "10", "1960-06-01", "w", ""),
    ("2", "p", "2001-01-01", "20", "1960-06-01", "w", "Laryngitis"),  # the same speaker's later session
    ("3", "p", "2000-01-01", "20", "1960-06-01", "w", "Reinke Ödem, Laryngitis"),
    ("4", "p", "2000-01-01", "40", "1960-06-01", "m", "Vox senilis"),
    ("5", "p", "2000-01-01", "50", "1960-06-01", "m", "Rekurrensparese"),
    ("139", "n", "2000-01-01", "60", "1960-06-01", "m", ""),
]


@pytest.fixture
def official(tmp_path, monkeypatch):
    folder, sound = tmp_path / "official", parselmouth.Sound(voice(0.3, rate=50000), 50000)
    table = write_table(folder / "voice_data.csv", [dict(zip(prepare.COLUMNS, own, strict=True)) for own in SESSIONS])
    sound.save(str(folder / "sound.nsp"), "KAY")
    for name in (prepare.HEALTHY, *prepare.DIAGNOSES):
        with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
            for session, *_ in SESSIONS:
                for path in (f"sentences/{session}-phrase.nsp", f"vowels/{session}-a_n.nsp"):
                    archive.write(folder / "sound.nsp", f"{session}/{path}")
    monkeypatch.setattr(prepare, "SESSIONS_URL", table.as_uri())
    monkeypatch.setattr(prepare, "AUDIO_URL", folder.as_uri())
    return folder


def run(*arguments):
    return CliRunner().invoke(prepare.main, list(map(str, arguments)), catch_exceptions=False)


def test_the_official_archives_become_tables_of_first_sessions(official, tmp_path):
    assert not run(tmp_path / "downloads", tmp_path / "data").exit_code
    unpaired, paired = (read_rows(tmp_path / f"data/{name}.csv") for name in ("unpaired", "paired"))
    assert [(row["id"], row["diagnosis"], row["sex"], row["age"]) for row in unpaired] == [
        ("1", "healthy", "female", "38"),
        ("3", "Laryngitis", "female", "39"),
        ("4", "Vox senilis", "male", "39"),
    ]
    assert [(row["id"], row["fold"]) for row in paired] == [("3", "1"), ("1", "1")]
    samples, rate = soundfile.read(paired[0]["file"])
    assert rate == 50000 and samples == pytest.approx(voice(0.3, rate=50000), abs=1e-4)
    official.rename(tmp_path / "offline")
    written = Path(paired[0]["file"]).stat().st_mtime_ns
    assert not run(tmp_path / "downloads", tmp_path / "data").exit_code
    assert Path(paired[0]["file"]).stat().st_mtime_ns == written


def test_a_wrong_folder_or_table_is_named(official, tmp_path):
    folders = tmp_path / "downloads", tmp_path / "data"
    assert "needs files such as" in run("--svd", official, *folders).output
    other = write_table(tmp_path / "other.csv", [{"file": "a.wav"}])
    assert "has no column AufnahmeID" in run("--svd", official, "--sessions", other, *folders).output


def test_as_many_pairs_are_made_as_by_brute_force():
    def match(first, second):
        return first.sex == second.sex and abs(first.age - second.age) <= 3

    random = np.random.default_rng(0)
    for _ in range(30):
        speakers = [
            prepare.Speaker(str(n), Path(), str(n), label, "", random.choice(["f", "m"]), random.integers(30, 45))
            for n, label in enumerate(["disorder"] * 4 + ["healthy"] * 5)
        ]
        most = max(sum(map(match, speakers[:4], order)) for order in permutations(speakers[4:], 4))
        chosen = prepare.paired(speakers)
        assert len(set(chosen)) == 2 * most and all(map(match, chosen[::2], chosen[1::2]))
