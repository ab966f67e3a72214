"""Pooling against scipy, and the fast path against the network as it was trained."""

import shutil
import tracemalloc

import kaldiio
import numpy as np
import pytest
import scipy.stats
import torch
from support import RATE, ROOT, distance, load_scp, read_json, read_rows, voice, write_wav

from pyparaling import load_model, read_ark
from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import Audio
from pyparaling.embed.blocks import AGGREGATIONS
from pyparaling.embed.extractor import Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.embed.networks import OnnxEngine
from pyparaling.embed.pooling import pool_frames
from pyparaling.features.spectra import hybrid_features
from pyparaling.io.stored import SHIPPED, read_arrays
from pyparaling.nnet.export import save_graphs
from pyparaling.nnet.hybrid import load_hybrid
from pyparaling.nnet.modules import module_of
from pyparaling.nnet.stored import GRAPHS_FILE, open_network, shipped_names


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


@pytest.mark.parametrize("frames", [1, 5, 14, 15, 300, 4099, 4107, 4108, 8300])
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


@pytest.mark.parametrize("name", ["hybrid-v1", "compact-v1"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.01), ("int8", 0.02)])
def test_any_precision_and_batch_is_within_the_tolerance(emodb, name, precision, tolerance):
    """The tolerances are those of docs/scaling.md."""
    waveforms = [read_samples(Audio(str(path))) for path in emodb[::90]]
    reference, model = load_model(name, precision="float32"), load_model(name, precision=precision, device="cpu")
    together = model.embed_all([np.concatenate(waveforms), *waveforms], RATE)[1:]
    for waveform, vector in zip(waveforms, together, strict=True):
        assert distance(vector, reference.embed(waveform, RATE)) < tolerance
        assert distance(vector, model.embed(waveform, RATE)) < tolerance / 2


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("name", [name for name in shipped_names() if open_network(name).kind != "xvector"])
def test_the_shipped_graphs_equal_the_torch_modules(emodb, name, precision):
    """If this fails after a change to a network, run utils/export_graphs.py."""
    extractor = load_extractor(name, Runtime(precision, "cpu"))
    network, graphs = extractor.network, read_arrays(SHIPPED / name / GRAPHS_FILE)
    batch = next(extractor._batches([[read_samples(Audio(str(path)))[:RATE]] for path in emodb[:2]]))
    in_torch = dict(module_of(network)(*map(torch.from_numpy, batch[1])))
    for depth in network.depths:
        assert network.graph_name(precision, depth) in graphs
        ((_, outputs),) = OnnxEngine(network, precision).run([batch], list(network.outputs(depth)))
        for output, values in zip(network.outputs(depth), outputs, strict=True):
            assert distance(values, in_torch[output].numpy()) < (1e-3 if precision == "float32" else 0.05), output


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("fixture", ["hybrid", "compact"])
def test_todays_graphs_equal_those_that_a_release_exported(tmp_path, fixture, precision):
    """Silence and a single frame are where an exporter's shortcuts go wrong."""
    released = ROOT / "tests/fixtures/fbc838e" / fixture
    bare = shutil.copytree(released, tmp_path / "bare", ignore=shutil.ignore_patterns(GRAPHS_FILE))
    then, now = (load_model(folder, precision=precision) for folder in (released, bare))
    for clips in ([voice(), np.zeros(RATE), np.pad(voice(), RATE), voice(13)], [voice()[:10]]):
        np.testing.assert_allclose(now.embed_all(clips, RATE), then.embed_all(clips, RATE), atol=1e-4, equal_nan=False)
    save_graphs(open_network(bare).network(), bare)
    assert not any(b".py" in graph.tobytes() for graph in read_arrays(bare / GRAPHS_FILE).values())  # no stack traces


def test_graphs_that_exist_are_not_exported_again(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.onnx, "export", None)
    bare = shutil.copytree(SHIPPED / "compact-v1", tmp_path / "bare", ignore=shutil.ignore_patterns(GRAPHS_FILE))
    for model, source in ((bare, SHIPPED / "compact-v1"), [ROOT / "tests/fixtures/fbc838e/hybrid"] * 2):
        cli("pack", model, out := tmp_path / source.name)
        np.testing.assert_equal(dict(read_arrays(out / GRAPHS_FILE)), dict(read_arrays(source / GRAPHS_FILE)))


@pytest.mark.parametrize("fixture", ["v1/hybrid", "v1/compact", "robust/network"])
def test_a_network_without_graphs_runs_and_leaves_its_read_only_folder_unchanged(tmp_path, fixture):
    def state():  # root may write despite the permissions
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in [bare, *bare.rglob("*")]}

    bare, whole = (shutil.copytree(ROOT / "tests/fixtures" / fixture, tmp_path / name) for name in ("bare", "whole"))
    save_graphs(open_network(whole).network(), whole)
    assert not (bare / GRAPHS_FILE).exists()
    bare.chmod(0o555)
    before = state()
    np.testing.assert_array_equal(load_model(bare).embed(voice(), RATE), load_model(whole).embed(voice(), RATE))
    assert state() == before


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
