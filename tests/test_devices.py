"""GPUs, as far as a CPU can imitate them, and the limits of a container."""

import math
import os
import re
import sys
import types
from unittest import mock

import pytest
import soxr
import torch
from support import RATE, ROOT, distance
from torch.utils._python_dispatch import TorchDispatchMode

from pyparaling import InputError, load_model
from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import Audio
from pyparaling.embed.networks import TorchEngine
from pyparaling.embed.vectors import open_vectors
from pyparaling.nnet import devices
from pyparaling.runtime import jobs


class Tf32(TorchDispatchMode):
    """Rounds the float32 factors of each matrix product to ten bits after the point, as a tensor core does."""

    products = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function.__name__.partition(".")[0] in ("mm", "bmm", "addmm") and arguments[-1].dtype == torch.float32:
            self.products += 1
            factors = [((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(x.dtype) for x in arguments[-2:]]
            arguments = (*arguments[:-2], *factors)
        return function(*arguments, **options or {})


@pytest.mark.parametrize("name", ["compact-v2", "compact-v3"])
def test_tf32_does_not_move_the_vectors_of_telephone_speech(name, emodb):
    speech = read_samples(Audio(str(emodb[0])))
    telephone = soxr.resample(soxr.resample(speech, RATE, 8000), 8000, RATE)
    extractor = load_model(name, precision="float32")._extractor
    expected = extractor.matrix([[speech], [telephone]], ["utterance"])
    extractor._engine = TorchEngine(extractor.network, "float32", "cpu")
    with Tf32() as mode:
        found = extractor.matrix([[speech], [telephone]], ["utterance"])
    assert mode.products and max(map(distance, found, expected)) < 0.01


@pytest.fixture
def gpus(monkeypatch):
    """Two GPUs that work and one that does not. The calling thread has chosen the second."""
    zeros = torch.zeros

    def on_a_gpu(*sizes, device=None, **options):
        if device is not None and device.index > 1:
            raise RuntimeError("CUDA error: no kernel image is available\nmore")
        return zeros(1)

    for name, value in (("is_available", True), ("is_initialized", True), ("current_device", 1)):
        monkeypatch.setattr(torch.cuda, name, mock.Mock(return_value=value))
    monkeypatch.setattr(torch, "zeros", on_a_gpu)
    monkeypatch.setattr(devices, "_is_usable", devices._is_usable.__wrapped__)


def test_a_gpu_keeps_its_index(gpus):
    assert [str(devices.choose_device(name)) for name in ("auto", "cuda", "cuda:0")] == ["cuda:1", "cuda:1", "cuda:0"]
    with mock.patch("pyparaling.nnet.modules.module_of") as module_of:
        load_model(device="cuda:0")
    module_of.return_value.to.assert_called_once_with(torch.device("cuda:0"), torch.float32)


def test_the_command_line_takes_an_index_and_refuses_other_names(refused, tones, tmp_path):
    for name, cause in (("cuda:1", "finds no GPU"), ("gpu", "no device"), ("cuda:-1", "no device")):
        with mock.patch.object(torch.cuda, "is_available", lambda: False):
            assert cause in refused("embed", "--device", name, tones, tmp_path / "out")


def test_a_gpu_that_cannot_be_used_leaves_the_cpu_only_to_a_single_process(gpus, monkeypatch, caplog):
    torch.cuda.current_device.return_value = 2
    assert devices.choose_device("auto").type == "cpu" and "no kernel image" in caplog.text
    for name in ("cuda", "cuda:2"):
        with pytest.raises(InputError, match="use --device cpu"):
            devices.choose_device(name)
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert str(devices.choose_device("auto")) == "cuda:0"
    with pytest.raises(InputError, match="its own GPU"):
        devices.choose_device("cuda:0")
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(InputError, match="no kernel image"):
        devices.choose_device("auto")


def test_a_rank_that_finds_no_gpu_does_not_wait_for_those_that_do(monkeypatch):
    (store := torch.distributed.HashStore()).set("device", "cuda")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "rendezvous", lambda *_, **__: iter([(store, 1, 2)]))
    with pytest.raises(InputError, match="only some"), devices.process_group(torch.device("cpu")):
        pass


@pytest.mark.parametrize("name", ["xvector-v1", "untrained:xvector-v1", "untrained:compact-v1"])
def test_loading_a_network_leaves_the_callers_random_numbers_alone(name):
    before = torch.get_rng_state()
    with mock.patch.object(torch.cuda, "manual_seed_all") as seed_gpus:
        load_model(name)
    assert torch.equal(torch.get_rng_state(), before) and not seed_gpus.called


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, math.inf),
        ("0::/", {"cpu.max": "250000 100000", "memory.max": "4096"}, 3, 4096),
        ("0::/job/step", {"job/cpu.max": "5 10", "job/memory.max": "7", "job/step/memory.max": "9"}, 1, 7),
        (
            "3:cpu,cpuacct:/docker/1\n2:memory:/docker/1",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "200000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "8192",
            },
            2,
            8192,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64, math.inf),
    ],
)
def test_the_limits_of_a_container_are_read(groups, files, cores, memory, tmp_path, monkeypatch):
    for name, content in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(jobs, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(jobs, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert (jobs.Jobs(100).count, jobs.memory_limit()) == (cores, memory)


def test_the_speechbrain_example_fetches_its_vectors_from_a_gpu(tones, tmp_path, monkeypatch):
    def on_a_gpu(_):
        return types.SimpleNamespace(cpu=lambda: torch.ones(1, 1, 512))

    speaker = mock.MagicMock()
    speaker.EncoderClassifier.from_hparams.return_value.encode_batch = on_a_gpu
    monkeypatch.setitem(sys.modules, "speechbrain.inference.speaker", speaker)
    monkeypatch.chdir(tmp_path)
    tones.parent.rename("wav")
    exec(re.search(r"```py\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)[1], {})
    vectors = open_vectors(tmp_path / "xvectors.npz")
    assert len(vectors.index) == 24 and list(vectors.blocks.values()) == [slice(0, 512)]
