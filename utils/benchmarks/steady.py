"""Speeds in steady state, after imports and a first call. Each prints its figure as JSON."""

import csv
import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from pyparaling.base.jobs import core_count, thread_map


def files_of(table):
    with open(table, encoding="utf-8") as stream:
        return [row["file"] for row in csv.DictReader(stream)]


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def speed(extract, files):
    extract(files[: 4 * core_count()])
    return sum(soundfile.info(file).duration for file in files) / timed(lambda: extract(files))


def limits():
    """A layer's product alone, by the fastest kernel that torch has for it, on every core."""
    import torch
    from pyparaling.embed.dense import Dense

    from pyparaling.nnet.devices import choose_dtype

    def rate(product):
        product()
        seconds = min(timed(lambda: list(thread_map(lambda _: product(), range(200), core_count()))) for _ in range(4))
        return 200 * 2 * 512 * 1024**2 / seconds / 1e9

    torch.set_num_threads(1)
    cpu, weight, inputs, found = torch.device("cpu"), torch.randn(1024, 1024), torch.rand(512, 1024), {}
    for dtype in dict.fromkeys([torch.float32, choose_dtype("auto", cpu)]):
        dense, own = Dense(weight, weight[0], dtype, cpu), inputs.to(dtype)
        found[str(dtype).removeprefix("torch.")] = rate(lambda dense=dense, own=own: dense(own))
    if torch.cpu._is_vnni_supported():
        packed, levels = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), [512, 1024]), inputs.to(torch.uint8)
        rest = weight[0].abs(), torch.zeros(1024, dtype=torch.int64), None, 1.0, 0, torch.bfloat16, "none", [], ""
        found["int8"] = rate(lambda: torch.ops.onednn.qlinear_pointwise(levels, 1.0, 0, packed, *rest))
    return found


def plain(table):
    """PyTorch in float32, one clip at a time, five layers and five aggregations."""
    import torch

    from pyparaling.features.context import hybrid_features
    from pyparaling.nnet.folder import open_network
    from pyparaling.nnet.hybrid import load_hybrid

    @torch.no_grad()
    def vector(file):
        features = np.concatenate(list(hybrid_features([soundfile.read(file, dtype="float32")[0]])))
        values, blocks = network.windows(features).contiguous(), []
        for layer in network.hidden:
            values = layer(values).relu()
            mean, deviation = values.mean(dim=0), values.std(dim=0, correction=0)
            scaled = (values - mean) / deviation.clamp(min=1e-9)
            square = scaled * scaled
            blocks += [
                mean,
                deviation,
                (square * scaled).mean(0),
                (square * square).mean(0),
                (values > 0).float().mean(0),
            ]
        return torch.cat(blocks)

    network = load_hybrid(open_network("hybrid-v1"))
    with threadpool_limits(1, "blas"):  # numpy's idle threads would spin against torch's, and slow this peer threefold
        return speed(lambda files: [vector(file) for file in files], files_of(table))


def ours(table, precision, blocks):
    import pyparaling

    model = pyparaling.load_model("hybrid-v1", precision=precision, device="cpu")
    choice = "all" if blocks == "all" else None
    return speed(lambda files: model.embed_all(files, layers=choice, pool=choice), files_of(table))


@cache
def _compare():
    import opensmile

    return opensmile.Smile(opensmile.FeatureSet.ComParE_2016)


def _compare_vector(file):
    return _compare()(*soundfile.read(file, dtype="float32"))


def opensmile(table):
    with ProcessPoolExecutor(core_count()) as pool:
        return speed(lambda files: list(pool.map(_compare_vector, files)), files_of(table))


def compact(table, precision):
    import pyparaling

    return speed(pyparaling.load_model("compact-v1", precision=precision, device="cpu").embed_all, files_of(table))


def _wav2vec2_base():
    """Its speed does not depend on its weights, so none are fetched."""
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    return Wav2Vec2Model(Wav2Vec2Config()).eval()


def _some(table):
    return files_of(table)[::8][:64]


def wav2vec2_library(table):
    """The whole model in float32, one clip at a time."""
    import torch

    @torch.no_grad()
    def vector(file):
        return model(torch.from_numpy(soundfile.read(file, dtype="float32")[0])[None]).last_hidden_state.mean(dim=1)

    model = _wav2vec2_base()
    return speed(lambda files: [vector(file) for file in files], _some(table))


def wav2vec2(table, precision, layer):
    from transformers import Wav2Vec2FeatureExtractor

    import pyparaling

    with tempfile.TemporaryDirectory() as folder:
        _wav2vec2_base().save_pretrained(folder)
        Wav2Vec2FeatureExtractor().save_pretrained(folder)
        model = pyparaling.load_model(folder, precision=precision, device="cpu")
        return speed(lambda files: model.embed_all(files, layers=layer), _some(table))


def training():
    """The same network and precision, on windows that are already in memory."""
    import torch

    from pyparaling.nnet.devices import choose_dtype, mixed_precision
    from pyparaling.nnet.hybrid import Hybrid
    from pyparaling.nnet.hybrid_shape import HybridShape

    def steps(count):
        for pick in torch.randint(len(states), (count, 1024)):
            with mixed_precision(cpu, choose_dtype("auto", cpu)):
                loss = torch.nn.functional.cross_entropy(network(windows[pick]).float(), states[pick])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    cpu, network = torch.device("cpu"), Hybrid(HybridShape(), 911)
    optimiser = torch.optim.AdamW(network.parameters())
    windows, states = torch.randn(100_000, 1845), torch.randint(911, (100_000,))
    steps(5)
    return 150 * 1024 / timed(lambda: steps(150))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
