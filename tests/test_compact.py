"""Distillation data, the compact network and its training, and `compare`."""

import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from support import RATE, ROOT, distance, read_json, read_rows, shell, voice, write_table, write_wav
from torch.utils.flop_counter import FlopCounterMode

from pyparaling import load_model
from pyparaling.cli import main
from pyparaling.features.pitch import voice_frames
from pyparaling.nnet import distillation
from pyparaling.nnet.distillation_data import open_distillation_data
from pyparaling.nnet.loop import Muon
from pyparaling.nnet.modules import module_of, untrained
from pyparaling.nnet.stored import open_network

SMALL = ["--layers", 2, "--width", 32, "--batch-size", 8]
TEACH = ["teach", "--teacher", "fbank", "--hours", 0.09]


@pytest.fixture(scope="module")
def distillation_data(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("distillation") / "out"
    assert main([*map(str, TEACH), str(real_data / "LibriSpeech" / "dev-clean"), str(folder)]) == 0
    return folder


def plain_layers(weights, features):
    """The network as docs/networks.md states it, for one window, in numpy."""

    def affine(name, values):
        return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    padded = np.pad(features, ((1, 4), (0, 0)))
    rows = np.array([padded[first : first + 6].ravel() for first in range(0, len(features), 4)])
    stream = affine("gather", affine("spread", rows).clip(min=0))
    for number, shift_size in enumerate((1, 2, 4, 1, 2, 4, 8, 2)):
        name = f"hidden.{number}"
        normal = (stream - stream.mean(1, keepdims=True)) / np.sqrt(stream.var(1, keepdims=True) + 1e-5)
        around = np.pad(normal * weights[f"{name}.norm.weight"] + weights[f"{name}.norm.bias"], ((8, 8), (0, 0)))
        parts = ((-shift_size, slice(96)), (0, slice(96, 288)), (shift_size, slice(288, None)))
        read = np.hstack([around[8 + shift :][: len(rows), columns] for shift, columns in parts])
        gates, values = np.split(affine(f"{name}.up", read), 2, axis=1)
        units = gates.clip(min=0) * values
        stream = stream + affine(f"{name}.down", units) + 0.2 * affine(f"{name}.context", units.mean(axis=0))
        yield units


@pytest.mark.parametrize("frames", [1, 4, 5, 30, 128, 1100])
def test_the_fast_path_equals_the_plain_network(frames):
    samples = voice(12)[: 240 + 160 * frames]
    samples *= np.sin(np.arange(len(samples)) / 900, dtype=np.float32)
    *_, expected = plain_layers(open_network("compact-v1").weights(), voice_frames(samples))
    assert distance(load_model("compact-v1", precision="float32").frames(samples, RATE, layer=8), expected) < 1e-3


def test_nothing_passes_between_the_clips_of_a_batch():
    random, model = np.random.default_rng(0), load_model("compact-v1", precision="float32")
    waveforms = [voice(seconds, random.uniform(80, 400)) for seconds in (0.001, 0.1, 13, 0.3, 21, 0.05, 1)]
    for waveform, vector in zip(waveforms, model.embed_all(waveforms, RATE), strict=True):
        assert distance(vector, model.embed(waveform, RATE)) < 1e-4
    assert len(model.frames(waveforms[4], RATE)) == 21 * 25


@pytest.mark.parametrize("name", ["compact-v1", "compact-v2"])
def test_it_costs_less_than_the_papers_network(name):
    def operations(name):
        """Of the products that the module makes for one second of audio."""
        extractor = load_model(name)._extractor
        ((_, inputs),) = extractor._batches([[voice(1)]])
        with FlopCounterMode(display=False) as counter:
            list(module_of(extractor.network)(*map(torch.from_numpy, inputs)))
        return counter.get_total_flops()

    assert 0 < operations(name) < operations("hybrid-v1") / 3


def test_targets_are_the_teachers_frames_with_any_number_of_jobs(cli, real_data, distillation_data, tmp_path):
    stored = open_distillation_data(distillation_data)
    assert len(stored.samples) == len(stored.targets) == 102
    expected = load_model("fbank").frames(stored.integers(77), RATE)
    assert distance(stored.frames(77).astype(np.float32), expected) < 0.02
    cli(*TEACH[:-1], 0.05, "--nj", 2, real_data / "LibriSpeech" / "dev-clean", tmp_path / "fewer")
    np.testing.assert_array_equal(open_distillation_data(tmp_path / "fewer").samples, stored.samples[:57])


def test_it_learns_and_a_resumed_training_equals_an_unbroken_one(
    cli, interrupted_training, distillation_data, tmp_path, monkeypatch
):
    monkeypatch.setattr(distillation, "_STEPS_PER_ROUND", 20)
    write_wav(tmp_path / "noises" / "hum.wav", voice(0.3, 50))
    write_wav(tmp_path / "rooms" / "echo.wav", np.eye(900)[5] + 0.3 * np.eye(900)[800])
    recorded = ["--noise", tmp_path / "noises", "--rirs", tmp_path / "rooms"]
    command = ["train", "compact", *SMALL, "--epochs", 6, *recorded, distillation_data]
    cli(*command, tmp_path / "whole")
    first, *_, last = read_json(tmp_path / "whole" / "model.json")["training"]["history"]
    assert last["explained"] > max(first["explained"], 0.4)
    assert load_model(tmp_path / "whole").blocks() == ["utterance"]
    interrupted_training(command, tmp_path / "broken")
    assert open_network(tmp_path / "broken").fingerprint() == open_network(tmp_path / "whole").fingerprint()


@pytest.mark.parametrize("teacher", ["compact-v1", ROOT / "tests/fixtures/v1/hybrid"], ids=["25 Hz", "100 Hz"])
def test_the_untrained_control_is_where_training_began(cli, tones, tmp_path, teacher):
    cli("teach", "--teacher", teacher, "--plain", "--hours", 0.001, tones, tmp_path / "l")
    cli("train", "compact", *SMALL, "--seed", 3, "--learning-rate", 1e-9, tmp_path / "l", tmp_path / "m")
    stored = open_network(tmp_path / "m")
    trained, control = stored.network().weights_in("int8"), untrained(stored.network()).weights_in("int8")
    for name, weight in control.items():  # training ends by rounding the weights as int8 does
        np.testing.assert_allclose(trained[name], weight, atol=1e-6, err_msg=name)
    assert load_model(f"untrained:{tmp_path}/m").embed(voice(), RATE).shape == (2 * 32,)


def test_a_network_that_was_trained_here_runs_without_torch(cli, tones, tmp_path):
    cli("train", "compact", *SMALL, "--epochs", 1, ROOT / "tests/fixtures/v1/lessons", tmp_path / "m")
    program = """
import sys
from pyparaling import load_model
for precision in ("float32", "int8"):
    load_model(sys.argv[1], precision=precision).embed(sys.argv[2])
assert "torch" not in sys.modules
"""
    shell(sys.executable, "-c", program, tmp_path / "m", tones.parent / "s0_low0.wav")


def test_unusable_teachers_and_data_are_refused(cli, refused, distillation_data, tones, tmp_path):
    fixtures, out = ROOT / "tests/fixtures/v1", tmp_path / "out"
    assert "has no frames" in refused("teach", "--teacher", fixtures / "xvector", tones, out)
    assert "no layer 3" in refused("teach", "--teacher", fixtures / "hybrid", "--layer", 3, tones, out)
    assert "limit of 1000" in refused(*TEACH[:-1], 1e9, tones, out)
    assert "lessons.json is missing" in refused("train", "compact", tones.parent, out)
    assert "holds only 0.09" in refused("train", "compact", "--hours", 1, distillation_data, out)
    cli("teach", "--teacher", fixtures / "hybrid", "--hours", 0.001, tones, tmp_path / "other")
    assert "different teachers" in refused("train", "compact", distillation_data, tmp_path / "other", out)
    (tmp_path / "other" / "targets.npy").write_bytes((tmp_path / "other" / "targets.npy").read_bytes()[:500])
    assert "damaged" in refused("train", "compact", tmp_path / "other", out)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch has had Muon since 2.9")
@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_muon_steps_as_torchs_does(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = (start.clone().requires_grad_() for _ in range(2))
    optimisers = Muon([ours], 0.1, 0.05, torch.bfloat16), torch.optim.Muon([theirs], 0.1, 0.05, 0.9, ns_steps=4)
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    assert distance((ours - start).detach(), (theirs - start).detach().numpy()) < 0.05


@pytest.mark.slow
def test_two_processes_under_torchrun_train_what_one_does(cli, distillation_data, tmp_path):
    command = ["train", "compact", "--precision", "float32", *SMALL, "--epochs", 1, distillation_data]
    cli(*command, tmp_path / "one")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    shell(*torchrun, "--nproc-per-node=2", "-m", "pyparaling", *command, tmp_path / "two", timeout=600)
    one, two = (safetensors.numpy.load_file(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    for weights in (one, two):  # the signs and the order of the directions are arbitrary, and so are the gains' signs
        rows = weights["projection.nuisance"]
        gains, directions = np.linalg.eigh(np.eye(rows.shape[1]) - rows.T @ rows)
        weights["projection.nuisance"] = directions * np.abs(gains) @ directions.T
    for name in one:
        assert distance(two[name], one[name]) < 0.02, name


@pytest.mark.slow
def test_compare_scores_as_evaluate_does_and_adds_speeds(cli, emodb, tmp_path):
    rows = [{"file": path, "speaker": path.name[:2], "label": path.name[5]} for path in emodb if path.name[5] in "WF"]
    table, small_hybrid = write_table(tmp_path / "t.csv", rows[::4]), ROOT / "tests/fixtures/v1/hybrid"
    models = [f"--model={name}" for name in (small_hybrid, f"untrained:{small_hybrid}", "fbank", "fbank")]
    cli("compare", "--folds", 3, *models, table, tmp_path / "out")
    cli("embed", "--model", small_hybrid, table, tmp_path / "vectors")
    cli("evaluate", "--folds", 3, table, tmp_path / "vectors", tmp_path / "alone")
    systems = read_json(tmp_path / "out" / "results.json")["systems"]
    assert [system["name"] for system in systems] == ["hybrid", "untrained:hybrid", "fbank"]
    assert systems[0]["score"] == read_json(tmp_path / "alone" / "results.json")["uar"]
    assert read_rows(tmp_path / "out" / "tables" / "systems.csv")[0]["speed"] == f"{systems[0]['speed']:.1f}"
    assert "against its speed" in (tmp_path / "out" / "report.html").read_text("utf-8")
