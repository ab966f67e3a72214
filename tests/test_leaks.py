"""Copies, segments of one recording and repeated speakers share a fold. The labels here are arbitrary."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from in_memory import heard
from support import RATE, kinds, read_json, read_rows, write_table, write_wav

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.corpora import load_corpora
from pyparaling.data.loading import load_data
from pyparaling.features.landmarks import pairs_of_same_sound
from pyparaling.runtime.errors import InputError
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.plan import make_plan
from pyparaling.settings.common import DataOptions
from pyparaling.settings.scoring import ScoreSettings

QUICK = ["--model", "fbank", "--no-augment", "--no-controls", "--no-audit"]
SAVED_AGAIN = {
    "mp3": lambda path, x: write_wav(path.with_suffix(".mp3"), x),
    "44.1 kHz": lambda path, x: write_wav(path, soxr.resample(x, RATE, 44100), 44100),
    "8 kHz": lambda path, x: write_wav(path, soxr.resample(x, RATE, 8000), 8000, subtype="ULAW"),
    "trimmed": lambda path, x: write_wav(path, x[RATE // 10 :]),
    "padded and softer": lambda path, x: write_wav(path, np.pad(x / 3, (5000, 9000))),
}


def sides(clips, name, **settings):
    """For each fold, the `name` of the clips that train, and of those that are tested."""
    dataset = Dataset.of(clips, False, same_speakers=not clips[0].speaker)
    folds = make_plan(dataset, ScoreSettings(**settings)).folds
    splits = [split for fold in folds for split in (fold.outer, *fold.inner)]
    return [[{name(dataset.clips[row]) for row in rows} for rows in split] for split in splits]


def write_kaldi(folder, affixes, with_uniq):
    """Six speakers with two utterances, and a copy of both for each affix."""
    files = {name: [] for name in ("wav.scp", "utt2spk", "utt2label", *["utt2uniq"] * with_uniq)}
    for affix in affixes:
        for speaker, take in np.ndindex(6, 2):
            key = affix.format(original := f"p{speaker}-u{take}")
            values = f"{key}.wav", affix.format(f"p{speaker}"), speaker % 2, original
            for lines, value in zip(files.values(), values, strict=False):
                lines.append(f"{key} {value}\n")
    folder.mkdir()
    for name, lines in files.items():
        (folder / name).write_text("".join(sorted(lines)))
    return folder


def person(clip):
    return clip.key.partition("-u")[0][-2:]


@pytest.mark.parametrize(
    ("affixes", "with_uniq"),
    [
        (["{}", "sp0.9-{}", "sp1.1-{}"], True),
        (["{}", "sp0.9-{}", "sp1.1-{}"], False),
        (["sp1.0-{}", "sp0.9-{}"], True),
        (["{}", "rev1-{}", "{}-babble"], True),
    ],
)
def test_kaldis_copies_train_with_their_original_and_are_not_scored(affixes, with_uniq, tmp_path):
    clips = load_data(write_kaldi(tmp_path / "d", affixes, with_uniq))
    assert not any(train & test for train, test in sides(clips, person))
    dataset = Dataset.of(clips, False)
    plan = make_plan(dataset, ScoreSettings())
    scored = {dataset.keys[row] for row in plan.scored_rows(dataset)}
    assert scored == {affixes[0].format(f"p{speaker}-u{take}") for speaker, take in np.ndindex(6, 2)}
    assert len(dataset.speaker_names) == 6 and len(plan.folds[0].outer.train) == 4 * 2 * len(affixes)


def test_copies_share_a_fold_with_their_originals_in_another_corpus_and_in_a_table(tmp_path):
    folders = [write_kaldi(tmp_path / name, [affix], True) for name, affix in (("a", "{}"), ("b", "noise-{}"))]
    rows = [
        {"file": f"{kind}p{n}-u0.wav", "speaker": f"{kind}{n}", "label": n % 2}
        | {"origin_recording": n, "augmented_copy": kind == "b"}
        for n in range(6)
        for kind in "ab"
    ]
    for clips, scored in (
        (load_corpora(folders, DataOptions()), 1),
        (load_data(write_table(tmp_path / "t.csv", rows)), 0.5),
    ):
        assert not any(train & test for train, test in sides(clips, person))
        assert Dataset.of(clips, False).testable.mean() == scored


def segments(speaker_of, label_of, files=20):
    return [
        Clip(f"{file}-{n}", Audio(f"{file}.wav", n, n + 1), speaker_of(file, n), str(label_of(file, n)))
        for file, n in np.ndindex(files, 4)
    ]


@pytest.mark.parametrize(
    "clips",
    [
        segments(lambda file, n: None, lambda file, n: file % 2),
        segments(lambda file, n: None, lambda file, n: n % 2),
        segments(lambda file, n: f"P{file}_{'pre' if n < 2 else 'post'}", lambda file, n: file % 2),
        segments(lambda file, n: f"P{file}_{n}", lambda file, n: file % 2),
    ],
)
def test_the_segments_of_a_file_share_a_fold(clips):
    assert not any(train & test for train, test in sides(clips, lambda clip: clip.audio.source))


def test_the_speakers_of_a_meeting_have_folds_of_their_own():
    clips = segments(lambda file, n: f"P{file}_{n}", lambda file, n: n % 2, files=2)
    assert len(make_plan(Dataset.of(clips, False), ScoreSettings(folds=8)).folds) == 8


def test_a_given_split_does_not_train_on_a_tested_recording():
    clips = segments(lambda file, n: None, lambda file, n: file % 2)
    by_time = [replace(clip, split="test" if clip.audio.start > 2 else "train") for clip in clips]
    with pytest.raises(InputError, match="keep each recording on one side"):
        sides(by_time, str)
    ((train, test), *_) = sides(
        by_time[:16] + [replace(clip, split="train") for clip in clips[16:]], lambda c: c.audio.source
    )
    assert (len(train), len(test), train & test) == (16, 4, set())


def test_speakers_that_recur_in_another_corpus_share_a_fold_and_are_named(cli, tones, tmp_path):
    rows = read_rows(tones)
    visits = [write_table(tones.with_name(f"visit{n}.csv"), rows[n::2]) for n in (0, 1)]
    cli("fit", *QUICK, *visits, tmp_path / "c")
    results = read_json(tmp_path / "c/results.json")
    (said,) = [warning["message"] for warning in results["warnings"] if warning["kind"] == "shared_speakers"]
    assert "s0, s1, s2, s3 recur" in said and results["bootstrap"]["units"] == len(results["choices"]) == 4


@pytest.mark.parametrize("how", SAVED_AGAIN)
def test_a_copy_is_known_by_its_sound(how, emodb, tmp_path):
    originals = emodb[::18]
    copies = [SAVED_AGAIN[how](tmp_path / path.name, 0.9 * soundfile.read(path)[0]) for path in originals]
    clips = [Clip(str(path), Audio(str(path))) for path in originals + copies]
    landmarks = heard(clips).landmarks
    pairs = pairs_of_same_sound([landmarks[clip.key] for clip in clips])
    assert sorted(pairs.tolist()) == [[n, n + len(copies)] for n in range(len(copies))]


def test_two_takes_of_a_sentence_are_no_duplicates(emodb):
    landmarks = heard([Clip(path.name, Audio(str(path))) for path in emodb]).landmarks
    assert min(map(len, landmarks.values())) > 20 and not len(pairs_of_same_sound(list(landmarks.values())))


def test_fit_and_score_know_clips_that_were_saved_again(cli, emodb, tmp_path):
    rows = [{"file": path, "speaker": f"ada{path.name[:2]}", "label": int(path.name[:2]) % 2} for path in emodb[::18]]
    again = [
        row
        | {
            "file": write_wav(tmp_path / f"{n}.mp3", 0.9 * soundfile.read(row["file"])[0]),
            "speaker": f"x{n % 7}{row['speaker']}",
        }
        for n, row in enumerate(rows)
    ]
    cli("fit", *QUICK, write_table(tmp_path / "both.csv", rows + again), tmp_path / "both")
    folds = {row["file"]: row["fold"] for row in read_rows(tmp_path / "both/predictions.csv")}
    assert all(folds[str(row["file"])] == folds[str(copy["file"])] for row, copy in zip(rows, again, strict=True))
    assert "duplicates" in kinds(read_json(tmp_path / "both/results.json"))

    cli("fit", *QUICK, write_table(tmp_path / "train.csv", rows[:20]), tmp_path / "c")
    (deployed := tmp_path / "deployed").mkdir()
    for name in ("classifier.json", "classifier.npz", "trained_on.npz"):
        shutil.copy(tmp_path / "c" / name, deployed)
    said = cli("score", "--no-audit", deployed, write_table(tmp_path / "test.csv", again), tmp_path / "s").err
    assert "trained on 20 of the clips" in said and read_json(tmp_path / "s/results.json")["data"]["scored"] == 10
