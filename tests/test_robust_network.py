"""Robust distillation, and the shipped network that it made."""

import numpy as np
import pytest
import scipy.signal
import torch
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from support import RATE, ROOT, distance, voice

from pyparaling import load_model
from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import Audio
from pyparaling.augment.corpus import CONDITIONS
from pyparaling.augment.degradations import TELEPHONE_GAINS, Degrader, _butterworth, draw_degradations, rms
from pyparaling.embed.extractor import Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.embed.networks import TorchEngine
from pyparaling.nnet.degradation import Banks, BatchDegrader, Mix
from pyparaling.nnet.distillation import learn_projection
from pyparaling.nnet.distillation_data import open_distillation_data

SMALL = ["--layers", 2, "--width", 32, "--batch-size", 8, "--precision", "float32"]
FIXTURES = ROOT / "tests" / "fixtures"


def degraded(degrader, waveforms, degradations):
    samples = torch.from_numpy(np.int16(np.concatenate(waveforms) * 32767))
    lengths = torch.tensor([len(waveform) // 640 for waveform in waveforms])
    mixes = [torch.from_numpy(np.array(column)) for column in zip(*degradations, strict=True)]
    joined = BatchDegrader(degrader, torch.device("cpu"))(samples, lengths, mixes)
    return [part.numpy() for part in joined.split((640 * lengths).tolist())]


def test_batched_degradations_equal_scipys_and_libsndfiles():
    random = np.random.default_rng(0)
    degrader, clean = Banks([voice(), voice(1, 200)], Degrader(), random), np.float32(random.normal(0, 0.1, 32000))
    telephone = Mix(gains=_butterworth(300, 3400, 4) * TELEPHONE_GAINS, bits=8)
    chosen = [Mix(), Mix(room=1), Mix(starts=(640, 0), levels=(0.03, 0.0)), telephone]
    same, in_room, noisy, narrow = degraded(degrader, [clean] * 4, chosen)
    assert distance(same, clean) < 1e-3
    wet = scipy.signal.fftconvolve(clean, degrader.rooms[1])[: len(clean)]
    assert distance(in_room, wet * rms(clean) / rms(wet)) < 1e-3
    babble = degrader.sounds[640:][: len(clean)]
    assert distance(noisy, clean + 0.03 * babble / rms(babble)) < 1e-3
    real = CONDITIONS["telephone"].apply(clean, [], random)
    (hertz, ours), (_, theirs) = (scipy.signal.welch(samples, RATE) for samples in (narrow, real))
    assert np.abs(10 * np.log10(ours / theirs))[(hertz > 0) & (hertz < 3700)].max() < 2.5
    assert ours[hertz > 4300].max() < 1e-7 * ours.max()


def test_an_example_is_degraded_alike_in_any_batch():
    random = np.random.default_rng(1)
    degrader = Banks([voice(), voice(1, 200)], Degrader(), random)
    waveforms = [np.pad(voice(0.04 * random.integers(5, 60), 100 + n), 640) for n in range(30)]
    drawn = [degrader.mix(own, 0.1, random) for own in draw_degradations(len(waveforms), random)]
    for waveform, own, together in zip(waveforms, drawn, degraded(degrader, waveforms, drawn), strict=True):
        assert distance(together, degraded(degrader, [waveform], [own])[0]) < 0.02


def test_the_projection_whitens_the_differences_between_copies_and_stresses_what_the_teacher_hears():
    random = np.random.default_rng(0)
    statistics = np.float32(random.normal(0, 1, (400, 1, 6)) + random.normal(0, 1, (400, 4, 6)) @ random.random((6, 6)))
    scaled = (statistics - statistics[:, 0].mean(axis=0)) / statistics.std(axis=(0, 1))
    differences = (scaled - scaled.mean(axis=1, keepdims=True)).reshape(-1, 6)
    whitening = scipy.linalg.inv(scipy.linalg.sqrtm(np.eye(6) + differences.T @ differences / (400 * 3)))
    teacher = np.float32(statistics.mean(axis=1)[:, :2] + random.normal(0, 0.3, (400, 2)))
    whitened = scaled.reshape(-1, 6) @ whitening
    ridge = Ridge(0.3 * len(whitened)).fit(whitened, scale(teacher).repeat(4, axis=0))
    guesses = whitened @ ridge.coef_.T
    expected = np.c_[whitened, guesses * np.sqrt(whitened.var(axis=0).sum() / guesses.var(axis=0).sum())]
    projected = learn_projection(statistics, teacher).apply(statistics.reshape(-1, 6))
    assert distance(projected @ projected.T, expected @ expected.T) < 1e-3


def test_the_targets_of_several_layers_lie_side_by_side(cli, real_data, tmp_path):
    teach = ["teach", "--teacher", "compact-v1", "--layer", "1,2", "--plain", "--hours", 0.045]
    cli(*teach, real_data / "LibriSpeech" / "dev-clean", tmp_path / "data")
    stored = open_distillation_data(tmp_path / "data")
    expected = load_model("compact-v1").frames(stored.waveform(7), RATE, layer=2)
    assert distance(stored.frames(7)[:, 512:].astype(np.float32), expected) < 0.03


def test_data_that_was_stored_without_lengths_trains_too(cli, refused, tmp_path):
    command = ["train", "compact", *SMALL, "--epochs", 1, FIXTURES / "v1" / "lessons", tmp_path / "out"]
    assert "2 layers of 32" in refused(*command, "--init", "compact-v1")
    cli(*command)
    assert np.isfinite(load_model(tmp_path / "out").embed(voice(), RATE)).all()


@pytest.fixture(scope="module")
def speech(emodb):
    return [read_samples(Audio(str(path))) for path in emodb[::60]]


@pytest.mark.parametrize("name", ["compact-v2", "compact-v3"])
def test_a_shipped_network_recognises_the_emotions_of_unseen_speakers(emodb, name):
    """With untrained weights, or with the spectrum upside down, the UAR is 66%."""
    paths = emodb[::2]
    labels, speakers = [path.name[5] for path in paths], [path.name[:2] for path in paths]
    vectors = load_model(name).embed_all(paths)
    classifier = make_pipeline(StandardScaler(), RidgeClassifier(class_weight="balanced"))
    predicted = cross_val_predict(classifier, vectors, labels, groups=speakers, cv=LeaveOneGroupOut())
    assert balanced_accuracy_score(labels, predicted) > 0.8


def test_every_engine_and_precision_of_compact_v2_agrees(speech):
    clips = [*speech, np.concatenate(speech), speech[0][:1], np.zeros(RATE, np.float32)]
    model = load_model("compact-v2", precision="float32")
    exact = model.embed_all(clips, RATE)
    for clip, vector in zip(clips, exact, strict=True):
        assert distance(model.embed(clip, RATE), vector) < 1e-3
    in_torch = load_extractor("compact-v2", Runtime("float32", "cpu"))
    in_torch._engine = TorchEngine(in_torch.network, "float32", "cpu")  # the code that a GPU runs
    assert distance(in_torch.vectors([[clip] for clip in clips], ["utterance"])["utterance"], exact) < 1e-3
    for precision, tolerance in (("int8", 0.02), ("bfloat16", 0.01)):  # as in docs/scaling.md
        found = load_model("compact-v2", precision=precision).embed_all(clips[:-2], RATE)
        assert max(map(distance, found, exact)) < tolerance, precision


@pytest.mark.parametrize("name", ["compact-v2", "compact-v3"])
def test_pauses_level_and_a_telephone_move_a_vector_less_than_another_clip_does(speech, name):
    model, hiss = load_model(name), np.random.default_rng(0).normal(0, 1, 30 * RATE).astype(np.float32)
    clean = model.embed_all(speech, RATE)
    for change in (
        lambda clip: clip / 30,
        lambda clip: np.pad(clip, 2 * RATE) + hiss[: len(clip) + 4 * RATE] * rms(clip) / 200,
        lambda clip: CONDITIONS["telephone"].apply(clip, [], None),
    ):
        changed = model.embed_all([change(clip).clip(-1, 1) for clip in speech], RATE)
        distances = np.linalg.norm(changed[:, None] - clean, axis=2)
        assert distances.diagonal().max() < distances[~np.eye(len(speech), dtype=bool)].min()
