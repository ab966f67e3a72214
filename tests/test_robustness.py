"""Multi-condition training, and the scores under degradation."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from in_memory import run_study
from studies import study_of
from support import RATE, read_json, read_rows, voice, write_table, write_wav

import pyparaling
from pyparaling.audio.types import Audio
from pyparaling.augment.corpus import CONDITIONS, CorpusDegrader
from pyparaling.augment.degradations import Degrader, Recording, draw_degradations, reverberate, rms, simulate_room
from pyparaling.scoring.model import Scaler
from pyparaling.scoring.training import _SHIFT_SHARE, _STRENGTH, Copies, Whitening


def test_whitening_equals_the_inverse_covariance_of_the_training_copies():
    random, training = np.random.default_rng(0), np.arange(0, 20, 2)
    vectors = np.float32(random.normal(0, 1, (20, 5, 12)) @ random.normal(0, 1, (12, 12)))
    scaler = Scaler(np.zeros(12, np.float32), np.float32(random.uniform(0.5, 2, 12)))
    found = Whitening(Copies.of(np.arange(20), vectors), training, scaler)
    scaled = vectors[training] * scaler.factor
    covariance = np.mean([np.cov(copies.T) for copies in scaled], axis=0)
    rows = scaled[:, 0] + _SHIFT_SHARE * (scaled.mean(axis=1) - scaled[:, 0])
    whitened, weights = found.training_rows(training, scaled[:, 0]), np.float32(random.normal(0, 1, (12, 3)))
    expected = rows @ scipy.linalg.inv(np.eye(12) + _STRENGTH * covariance) @ rows.T
    np.testing.assert_allclose(whitened @ whitened.T, expected, atol=2e-3)
    np.testing.assert_allclose(rows @ found.fold_into(weights), whitened @ weights, atol=2e-3)


def with_copies(study, vectors):
    copies = Copies.of(np.arange(len(vectors)), np.float32(vectors))
    return replace(study, systems=[replace(study.systems[0], copies=copies)])


def test_a_test_speakers_copies_do_not_reach_their_model():
    random, who, labels = np.random.default_rng(0), np.repeat(np.arange(5), 12), np.arange(60) % 2
    vectors = random.normal(labels[:, None, None], 1, (60, 1, 9)) + random.normal(0, 0.3, (60, 4, 9))
    study, changed = study_of(vectors[:, 0], labels=labels, who=who), vectors.copy()
    study = replace(study, settings=replace(study.settings, decision="posterior"))
    changed[who == 0, 1:] += random.normal(0, 9, (12, 3, 9))
    first, second = (run_study(with_copies(study, own), 1).predictions.posteriors for own in (vectors, changed))
    assert np.array_equal(first[who == 0], second[who == 0])
    assert not np.allclose(first[who == 1], second[who == 1])


@pytest.mark.parametrize(("degraded_column", "augmented"), [(0, False), (1, True)])
def test_training_holds_back_where_degradation_moves_the_cue_itself(degraded_column, augmented):
    random, who, labels = np.random.default_rng(0), np.repeat(np.arange(6), 30), np.arange(180) % 2
    vectors = np.repeat(random.normal(0, 1, (180, 1, 20)), 5, axis=1)
    vectors[:, :, 0] += 5 * labels[:, None]
    vectors[:, 1:, degraded_column] += random.normal(20, 40, (180, 4))
    results = run_study(with_copies(study_of(vectors[:, 0], labels=labels, who=who), vectors), 1).results
    assert {choice.augmented for choice in results.choices} == {augmented}
    assert [warning.kind for warning in results.warnings] == ["augmentation_held_back"] * (not augmented)
    assert results.score > 93


def test_training_holds_back_where_there_is_no_lead_to_protect():
    random, who, labels = np.random.default_rng(0), np.arange(100), np.arange(100) % 2
    vectors = random.normal(0, 1, (100, 1, 20)) + random.normal(0, 0.1, (100, 4, 20))
    results = run_study(with_copies(study_of(vectors[:, 0], labels=labels, who=who), vectors), 1).results
    assert sum(choice.augmented for choice in results.choices) <= 2


def test_units_that_fire_only_on_degraded_copies_do_no_harm():
    random, who, labels = np.random.default_rng(0), np.repeat(np.arange(6), 30), np.arange(180) % 2
    vectors = np.repeat(random.normal(0, 1, (180, 1, 40)), 5, axis=1)
    vectors[:, :, 0] += 5 * labels[:, None]
    vectors[:, :, 20:] *= 1e-7
    vectors[:, 1:, 20:] += random.normal(0, 1, (180, 4, 1))
    results = run_study(with_copies(study_of(vectors[:, 0], labels=labels, who=who), vectors), 1).results
    assert results.score > 93 and all(choice.augmented for choice in results.choices)


def test_training_babble_reads_only_the_clips_own_speaker(monkeypatch):
    recordings = {
        f"{speaker}{take}": Recording(Audio(f"{speaker}{take}"), 0.3) for speaker in "ab" for take in range(4)
    }
    read = []
    monkeypatch.setattr(Recording, "excerpt", lambda self, *_: read.append(self.audio.source) or voice(0.3))
    degrader = CorpusDegrader(recordings, {key: key[0] for key in recordings}, Degrader(), 0)
    copies = [degrader.training_copies(key, 4) for key in ("a0", "a1", "a2", "a0")]
    assert {name[0] for name in read} == {"a"}
    assert all(map(np.array_equal, copies[0], copies[3]))


@pytest.mark.parametrize("samples", [voice(0.5), np.zeros(800, np.float32), np.float32([0.1]), 3e4 * voice(0.02)])
def test_every_degradation_gives_finite_audio(samples):
    random = np.random.default_rng(0)
    copies = [Degrader().apply(drawn, samples, [samples], random) for drawn in draw_degradations(12, random)]
    copies += [condition.apply(samples, [samples], random) for condition in CONDITIONS.values()]
    assert all(copy.dtype == np.float32 and len(copy) >= len(samples) and np.isfinite(copy).all() for copy in copies)


def test_reverberation_equals_lhotses():
    from lhotse.augmentation import ReverbWithImpulseResponse

    samples, response = voice(1), np.pad(simulate_room(0.3, 0, np.random.default_rng(0)), (50, 0))
    expected = ReverbWithImpulseResponse(rir_generator=lambda nsource: response[None])(samples[None], RATE)[0]
    for sign in (1, -1):
        np.testing.assert_allclose(reverberate(samples, sign * response), expected, atol=1e-5)


def test_the_conditions_are_what_the_report_says():
    random = np.random.default_rng(0)
    samples = np.float32(random.normal(0, 0.1, RATE))
    changed = {name: condition.apply(samples, [voice(1)], random) for name, condition in CONDITIONS.items()}
    for name in ("babble", "noise"):
        assert 20 * np.log10(rms(samples) / rms(changed[name] - samples)) == pytest.approx(10, abs=0.01)
    assert len(changed["pauses"]) == 5 * RATE
    assert 20 * np.log10(rms(samples) / rms(changed["pauses"][: 2 * RATE])) == pytest.approx(45, abs=0.2)
    hertz, power = scipy.signal.welch(changed["telephone"], RATE, detrend=False)
    assert power[(hertz > 4200) | (hertz < 80)].max() < power[(hertz > 500) & (hertz < 3000)].min() / 300
    response = simulate_room(0.5, 0, random)
    assert np.linalg.norm(response[1:]) == pytest.approx(response[0])


@pytest.mark.slow
def test_fit_in_python_takes_the_users_noises_and_rooms_and_long_clips(tones, tmp_path, monkeypatch):
    write_wav(tones.parent / "s0_low0.wav", np.tile(voice(1, 110), 31))
    noise = write_wav(tmp_path / "noise" / "hum.wav", voice(2, 50))
    room = write_wav(tmp_path / "rirs" / "hall.wav", -0.5 * simulate_room(0.3, 0, np.random.default_rng(0)))
    read, excerpt = set(), Recording.excerpt
    monkeypatch.setattr(Recording, "excerpt", lambda self, *rest: read.add(self.audio.source) or excerpt(self, *rest))
    classifier = pyparaling.fit(tones, tmp_path / "c", model="fbank", noise=noise.parent, rirs=room.parent, nj=1)
    assert {str(noise), str(room)} <= read
    assert classifier.predict([voice(0.4, 262)], RATE).tolist() == ["high"]
    results = read_json(tmp_path / "c" / "results.json")
    assert list(results["conditions"]) == ["clean", *CONDITIONS]
    assert len(read_rows(tmp_path / "c" / "predictions.csv")) == results["data"]["scored"] == 24
    assert "Robustness" in (tmp_path / "c" / "report.html").read_text("utf-8")


def test_unusable_noise_options_are_refused(refused, tones, tmp_path):
    (tmp_path / "empty").mkdir()
    command = ["fit", "--model", "fbank", tones, tmp_path / "c"]
    assert "--rirs" in refused(*command, "--rirs", tmp_path / "empty")
    assert "--no-augment" in refused(*command, "--no-augment", "--noise", tones.parent)


@pytest.mark.slow
def test_augmentation_keeps_the_score_of_unseen_speakers_under_every_condition(cli, emodb, tmp_path):
    rows = [{"file": p, "speaker": p.name[:2], "label": p.name[5]} for p in emodb if p.name[5] in "WTNA"]
    table = write_table(tmp_path / "t.csv", rows)
    cli("fit", "--augment", "--model", "compact-v1", "--no-controls", "--folds", 3, table, tmp_path / "c")
    scores = read_json(tmp_path / "c/results.json")["conditions"]
    assert scores["clean"] > 90 and min(scores.values()) > 82
