"""The confound audit, on real speech with planted differences between arbitrary groups of speakers."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr
from in_memory import heard, run_study
from studies import study_of
from support import RATE, kinds, read_json, voice, write_table, write_wav

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.diagnostics.audit import audit_confounds
from pyparaling.diagnostics.measurements import Sample
from pyparaling.features.recording import measure_envelope
from pyparaling.report.verdict import verdict
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.plan import make_plan
from pyparaling.scoring.scorer import Scorer
from pyparaling.settings.scoring import ScoreSettings

PATIENTS, MEN = ("03", "08", "11", "14", "15"), ("03", "10", "11", "12", "15")
LOW_PASS = scipy.signal.butter(6, 4000, fs=RATE, output="sos")
PLANTED = {
    "sample rate": lambda path, x: write_wav(path, soxr.resample(x, RATE, 8000), 8000),
    "bandwidth": lambda path, x: write_wav(path, scipy.signal.sosfilt(LOW_PASS, x / 1.2)),
    "codec": lambda path, x: write_wav(path.with_suffix(".mp3"), x),
    "channels": lambda path, x: write_wav(path, np.stack([x, x], axis=1)),
    "leading silence": lambda path, x: write_wav(path, np.pad(x, (RATE // 2, 0))),
    "trailing silence": lambda path, x: write_wav(path, np.pad(x, (0, 2 * RATE))),
    "noise floor": lambda path, x: write_wav(path, x + np.random.default_rng(0).normal(0, x.std() / 30, len(x))),
    "DC offset": lambda path, x: write_wav(path, x + 0.05),
    "level": lambda path, x: write_wav(path, x / 3),
}


def clip_of(path, label):
    return Clip(
        path.stem,
        Audio(str(path)),
        path.name[:2],
        label,
        text=path.name[2:5],
        columns={"sex": str(path.name[:2] in MEN)},
    )


@pytest.fixture(scope="module")
def measured(emodb):
    return heard([clip_of(path, "") for path in emodb], audit=True).measurements


def findings(clips, measurements, by=()):
    """As if the classifier were right on nine clips in ten."""
    dataset = Dataset.of(clips, False)
    plan = make_plan(dataset, ScoreSettings(folds=5))
    predicted = np.where(np.arange(len(clips)) % 10, dataset.targets, (dataset.targets + 1) % len(dataset.classes))
    audit = audit_confounds(Sample.of(dataset, plan.folds, measurements), Scorer(dataset, plan), predicted, by)
    confounds, cues = ([fact.name for fact in facts] for facts in (audit.confounds, audit.named("cue")))
    return confounds or ["together"] * bool(audit.finding), cues


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_confound_is_named(name, emodb, measured, tmp_path):
    clips = [clip_of(path, str(path.name[:2] in PATIENTS)) for path in emodb[::4]]
    changed = []
    for clip in (clip for clip in clips if clip.label == "True"):
        path = PLANTED[name](tmp_path / f"{clip.key}.wav", 0.9 * soundfile.read(clip.audio.source)[0])
        changed.append(replace(clip, audio=Audio(str(path))))
    confounds, _ = findings(clips, measured | heard(changed, audit=True).measurements, ["sex"])
    assert name in confounds and len(confounds) <= 2 and "sex" not in confounds


def test_sex_is_named_and_arbitrary_groups_are_not(emodb, measured):
    assert findings([clip_of(path, str(path.name[:2] in MEN)) for path in emodb], measured, ["sex"])[0][0] == "sex"
    assert not findings([clip_of(path, str(path.name[:2] in PATIENTS)) for path in emodb], measured, ["sex"])[0]


def test_real_emotions_differ_in_cues_and_not_in_confounds(emodb, measured):
    clips = [clip_of(path, path.name[5]) for path in emodb]
    assert not findings(clips, measured, ["sex"])[0]
    confounds, cues = findings([clip for clip in clips if clip.label in "WT"], measured)  # anger and sadness
    assert cues and not confounds


def test_groups_that_read_different_sentences_are_named(emodb, measured):
    clips = [clip_of(path, str(path.name[:2] in PATIENTS)) for path in emodb]
    clips = [clip for clip in clips if (clip.label == "True") == (clip.text[0] == "a")]
    assert findings(clips, measured)[0] == ["text", "duration"]  # the sentences of one group are longer too


@pytest.mark.parametrize("tells", [False, True])
def test_words_are_audited_where_no_sentence_recurs(tells):
    random, labels = np.random.default_rng(0), np.arange(24) % 2
    texts = [f"w{n} w{random.integers(9)}{' Pain,' * (tells and label)} the end" for n, label in enumerate(labels)]
    clips = [Clip(str(n), Audio(str(n)), str(n), str(labels[n]), text=text) for n, text in enumerate(texts)]
    assert findings(clips, {})[0] == ["text"] * tells


def test_variables_that_explain_the_result_only_together_are_a_confound():
    """The label is whether two columns agree, so neither tells anything alone. The voice tells no more than both."""
    random = np.random.default_rng(0)
    first, second = random.integers(2, size=(2, 200))
    labels = (first == second) ^ (random.random(200) < 0.2)
    study = study_of(random.normal(size=(200, 8)) + 2 * (first == second)[:, None], labels=labels, who=np.arange(200))
    cells = [{"sex": str(one), "site": str(other)} for one, other in zip(first, second, strict=True)]
    clips = [replace(clip, columns=own) for clip, own in zip(study.dataset.clips, cells, strict=True)]
    study = replace(study, dataset=replace(study.dataset, clips=clips), settings=ScoreSettings(by=("sex", "site")))
    results = run_study(study, 1).results
    assert results.is_above_chance and not results.audit.confounds and "confound" in kinds(results.to_json())
    trust = verdict(results)[-2]
    assert trust.startswith("Can it be trusted: No. A model of only sex and site") and "adds nothing clear" in trust


@pytest.mark.slow
def test_silent_and_clipped_audio_is_named(cli, tones, tmp_path):
    write_wav(tones.parent / "s0_low0.wav", np.zeros(8000))
    write_wav(tones.parent / "s1_low0.wav", (10 * voice()).clip(-1, 1))
    write_wav(tones.parent / "s2_low0.wav", voice().clip(-0.1, 0.1))
    said = cli("compare", "--model", "fbank", tones, tmp_path / "out").err
    assert "1 of 24 clips are silent: s0_low0" in said and "2 of 24 clips are clipped: s1_low0, s2_low0" in said
    assert "clipped" not in cli("compare", "--no-audit", "--model", "fbank", tones, tmp_path / "out").err


def test_the_envelope_does_not_depend_on_the_blocks():
    samples = np.pad(voice(25), (8000, 16000))
    whole, head = measure_envelope([samples])
    assert (whole.leading_silence, whole.trailing_silence, len(head)) == (0.5, 1.0, 20 * RATE)
    assert measure_envelope(np.array_split(samples, 37))[0] == pytest.approx(whole)


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.slow
def test_the_report_leads_with_the_confound_and_plays_the_errors(embed, cli, emodb, browser, tmp_path):
    rows = []
    for number, path in enumerate(emodb[::6]):
        ill, copy = path.name[:2] in PATIENTS, tmp_path / "a #?%" / path.name
        (PLANTED["sample rate"] if ill else write_wav)(copy, soundfile.read(path)[0])
        label = "ill" if ill ^ (number == 40) else "<b>well"
        rows.append({"file": copy, "speaker": path.name[:2], "label": label, "sex": path.name[:2] in MEN})
    options = ["--positive", "ill", "--by", "sex", *["--embed-audio"] * embed]
    cli("compare", "--model", "fbank", *options, write_table(tmp_path / "t.csv", rows), tmp_path / "out")
    (said,) = [w["message"] for w in read_json(tmp_path / "out/results.json")["warnings"] if w["kind"] == "confound"]
    assert said.startswith("the groups were recorded differently: the sample rate is typically 16000 Hz for <b>well")
    assert "bandwidth" not in said and "scores" not in said
    assert ("data:audio" in (tmp_path / "out/report.html").read_text()) == embed
    page, errors = browser.new_page(viewport={"width": 1280 if embed else 360, "height": 800}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "out/report.html").as_uri())
    assert page.get_attribute("main > .caveat", "data-kind") == "confound"
    assert "confounded with sample rate" in page.inner_text("#verdict")
    assert "unweighted average recall" in page.inner_text("#method") and "<b>well" in page.text_content("#data")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    page.evaluate("() => { const audio = document.querySelector('audio'); audio.muted = true; return audio.play(); }")
    page.wait_for_function("document.querySelector('audio').currentTime > 0")
    assert not errors
