"""Pooling against scipy, and the fast path against the network as it was trained."""

import tracemalloc

import kaldiio
import numpy as np
import pytest
import scipy.stats
import torch
from support import RATE, distance, load_scp, read_json, read_rows, voice, write_wav

from pyparaling import load_model, read_ark
from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import Audio
from pyparaling.embed.blocks import AGGREGATIONS
from pyparaling.embed.pooling import pool_frames
from pyparaling.features.spectra import hybrid_features
from pyparaling.nnet.hybrid import load_hybrid
from pyparaling.nnet.stored import open_network


def by_scipy(frames):
    frames = frames.astype(np.float64)
    varies = frames.std(axis=0) > 0
    shapes = np.zeros((2, frames.shape[1]))
    if varies.any():
        shapes[:, varies] = scipy.stats.skew(frames[:, varies]), scipy.stats.kurtosis(frames[:, varies], fisher=False)
    return [frames.mean(axis=0), frames.std(axis=0), *shapes, (frames > 0).mean(axis=0)]


@pytest.mark.parametrize("count", [1, 2, 7, 100, 5001])
def test_aggregations_equal_scipy_however_frames_are_cut(count):
    random = np.random.default_rng(count)
    frames = random.normal([0, 1000, -1, 0, 3], [1, 0.1, 1, 0, 0], (count, 5)).clip(min=0).astype(np.float32)
    chunks = np.split(frames, np.sort(random.integers(0, count, 3)))
    np.testing.assert_allclose(pool_frames(chunks, AGGREGATIONS), by_scipy(frames), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("frames", [1, 5, 14, 15, 300, 4099, 8300])
def test_fast_path_equals_the_plain_network(frames):
    samples = np.random.default_rng(0).normal(0, 0.1, 400 + 160 * (frames - 1)).astype(np.float32)
    samples *= np.sin(np.arange(len(samples)) / 900, dtype=np.float32)
    network = load_hybrid(open_network("hybrid-v1"))
    with torch.no_grad():
        values = network.windows(np.concatenate(list(hybrid_features([samples]))))
        for layer in network.hidden[:2]:
            values = layer(values).relu()
    fast = load_model("hybrid-v1", precision="float32").frames(samples, RATE, layer=2)
    np.testing.assert_allclose(fast, values, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "precision", "tolerance"),
    [
        *((name, *limit) for name in ("hybrid-v1", "compact-v1") for limit in (("float32", 1e-3), ("bfloat16", 0.01))),
        ("hybrid-v1", "int8", 0.02),
        ("compact-v1", "int8", 0.05),
    ],
)
def test_any_precision_and_batch_is_within_the_tolerance(emodb, name, precision, tolerance):
    waveforms = [read_samples(Audio(str(path))) for path in emodb[::90]]
    reference, model = load_model(name, precision="float32"), load_model(name, precision=precision, device="cpu")
    together = model.embed_all([np.concatenate(waveforms), *waveforms], RATE)[1:]
    for waveform, vector in zip(waveforms, together, strict=True):
        assert distance(vector, reference.embed(waveform, RATE)) < tolerance
        assert distance(vector, model.embed(waveform, RATE)) < tolerance / 2


def test_embed_writes_the_contract(cli, tones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("embed", "--layers", "2,4", "--pool", "mean,std", "--frames", "--nj", 2, tones, "out")
    monkeypatch.chdir("/")  # an scp works from another directory
    out = tmp_path / "out"
    joined, blocks = load_scp(out / "embeddings.scp"), read_json(out / "blocks.json")["blocks"]
    assert [block["name"] for block in blocks] == ["layer2_mean", "layer2_std", "layer4_mean", "layer4_std"]
    for block in blocks:
        stored = load_scp(out / f"{block['name']}.scp")["s1_low0"]
        np.testing.assert_array_equal(stored, joined["s1_low0"][block["start"] : block["end"]])
    cli("aggregate", "--pool", "mean,std", out / "layer4.scp", tmp_path / "pooled")
    np.testing.assert_allclose(read_ark(tmp_path / "pooled")["s1_low0"], joined["s1_low0"][1024:], atol=1e-5)
    assert "s1_low0 s1\n" in (out / "utt2spk").read_text()
    assert "s1_low0 low\n" in (out / "utt2label").read_text()


def test_memory_does_not_grow_with_a_recordings_length(cli, tmp_path):
    peaks = []
    for minutes in (1, 1, 6):
        path = write_wav(tmp_path / f"{len(peaks)}.wav", np.tile(voice(1), 60 * minutes))
        tracemalloc.start()
        cli("embed", "--layers", 1, path, path.with_suffix(""))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        (["--layers", "9"], "no layer 9"),
        (["--precision", "int8", "--device", "cuda"], "only on a CPU"),
        (["--pool", "median"], "median"),
        (["--model", "nowhere"], "no such model"),
    ],
)
def test_a_wrong_choice_is_named(refused, tones, tmp_path, option, cause):
    assert cause in refused("embed", *option, tones, tmp_path / "out")


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (np.ones((4, 2)), "columns"),
        (np.ones(3), "one vector"),
        (np.full((2, 3), np.nan), "NaN"),
        (np.ones((0, 3)), "no frames"),
    ],
)
def test_aggregate_refuses_what_is_not_frames(refused, tmp_path, second, cause):
    kaldiio.save_ark(str(tmp_path / "f.ark"), {"a": np.ones((4, 3), np.float32), "b": second.astype(np.float32)})
    assert cause in refused("aggregate", tmp_path / "f.ark", tmp_path / "out")


def test_exports_hold_the_same_vectors(cli, refused, tones, tmp_path):
    cli("embed", "--model", "fbank", tones, tmp_path / "e")
    expected = np.array(list(read_ark(tmp_path / "e").values()))
    for suffix in ("csv", "npz", "arff"):
        cli("export", tmp_path / "e", tmp_path / f"v.{suffix}")
    rows = read_rows(tmp_path / "v.csv")
    assert list(rows[0].values())[:3] == ["s0_high0", "s0", "high"]
    np.testing.assert_array_equal(np.float32([list(row.values())[3:] for row in rows]), expected)
    np.testing.assert_array_equal(np.load(tmp_path / "v.npz")["vectors"], expected)
    from sklearn.externals import _arff

    data = _arff.loads((tmp_path / "v.arff").read_text())["data"]
    assert (data[0][0], data[0][-1]) == ("s0_high0", "high")
    np.testing.assert_array_equal(np.float32([row[1:-1] for row in data]), expected)
    assert "--force" in refused("export", tmp_path / "e", tmp_path / "v.csv")
