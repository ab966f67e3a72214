"""Speeds in steady state, after imports and a first call. Each prints its figure as JSON."""

import csv
import json
import os
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from pyparaling.runtime.jobs import core_count, open_session, thread_map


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


def _onnx_product(inputs, weight):
    from onnx import helper, numpy_helper

    is_float = inputs.dtype == np.float32
    kind = ("MatMul", ["x", "w"], ["y"]) if is_float else ("MatMulIntegerToFloat", ["x", "w", "one", "one"], ["y"])
    node = helper.make_node(*kind, domain="" if is_float else "com.microsoft")
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(inputs.dtype), inputs.shape)
    constants = [numpy_helper.from_array(weight, "w"), numpy_helper.from_array(np.ones((), np.float32), "one")]
    graph = helper.make_graph([node], "product", [given], [helper.make_empty_tensor_value_info("y")], constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return partial(open_session(model.SerializeToString()).run, None, {"x": inputs})


def limits():
    """GFLOP/s of a layer's product alone, on every core, in the library that runs each precision."""
    import torch

    from pyparaling.nnet.devices import choose_dtype

    def rate(product):
        product()
        seconds = min(timed(lambda: list(thread_map(lambda _: product(), range(200), core_count()))) for _ in range(4))
        return 200 * 2 * 512 * 1024**2 / seconds / 1e9

    torch.set_num_threads(1)
    inputs, weight = 60 * torch.rand(512, 1024), 60 * torch.rand(1024, 1024)
    found = {"float32": rate(_onnx_product(inputs.numpy(), weight.numpy()))}
    if choose_dtype("auto", torch.device("cpu")) == torch.bfloat16:
        found["bfloat16"] = rate(partial(torch.nn.functional.linear, inputs.bfloat16(), weight.bfloat16()))
    return found | {"int8": rate(_onnx_product(inputs.byte().numpy(), weight.char().numpy()))}


def arithmetic():
    """GFLOP in compact-v2's matrix products for a second of audio: in the front end, and in the layers."""
    from pyparaling.nnet.stored import open_network

    # The two Fourier transforms, which use their symmetry; the bands, the decimation and the correlation.
    front_end = 400 * 256 + 200 * 112 + 256 * 81 + 400 * 40 + 112 * 90
    names = ["spread", "gather", *(f"hidden.{n}.up" for n in range(8)), *(f"hidden.{n}.down" for n in range(7))]
    weights = open_network("compact-v2").weights()
    return 2 * 100 * front_end / 1e9, 2 * 25 * sum(weights[f"{name}.weight"].size for name in names) / 1e9


def plain(table):
    """PyTorch in float32, one clip at a time, five layers and five aggregations."""
    import torch

    from pyparaling.features.spectra import hybrid_features
    from pyparaling.nnet.hybrid import load_hybrid
    from pyparaling.nnet.stored import open_network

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


def compact(table, model, precision):
    import pyparaling

    return speed(pyparaling.load_model(model, precision=precision, device="cpu").embed_all, files_of(table))


def _with_random_weights(kind):
    """A model of the size of wav2vec2 base or Whisper small, and its front end. Speed does not depend on weights."""
    import transformers

    if kind == "wav2vec2":
        return transformers.Wav2Vec2Model(transformers.Wav2Vec2Config()).eval(), transformers.Wav2Vec2FeatureExtractor()
    sizes = {"d_model": 768, "encoder_layers": 12, "encoder_attention_heads": 12, "encoder_ffn_dim": 3072}
    config = transformers.WhisperConfig(**sizes, decoder_layers=1)
    return transformers.WhisperModel(config).eval(), transformers.WhisperFeatureExtractor()


def save(kind, folder):
    for part in _with_random_weights(kind):
        part.save_pretrained(folder)


def _some(table):
    return files_of(table)[::8][:64]


def wav2vec2_library(table):
    """The whole model in float32, one clip at a time."""
    import torch

    @torch.no_grad()
    def vector(file):
        return model(torch.from_numpy(soundfile.read(file, dtype="float32")[0])[None]).last_hidden_state.mean(dim=1)

    model, _ = _with_random_weights("wav2vec2")
    return speed(lambda files: [vector(file) for file in files], _some(table))


def large(table, model, precision, layer):
    import pyparaling

    extractor = pyparaling.load_model(model, precision=precision, device="cpu")
    return speed(lambda files: extractor.embed_all(files, layers=layer), _some(table))


def pipeline(*arguments):
    """Batches per second of `pyparaling train ARGUMENTS`: those that it loads, and those that it trains on."""
    import torch

    from pyparaling.cli import main
    from pyparaling.nnet import loop
    from pyparaling.nnet.devices import choose_dtype, mixed_precision

    def measure(dataset, settings, checkpoint, threads, make_optimisers):
        def train(batches):
            for batch in batches:
                with mixed_precision(cpu, choose_dtype("auto", cpu)):
                    loss = dataset.loss(network, batch)
                network.zero_grad()
                loss.backward()
                for optimiser in optimisers:
                    optimiser.step()

        first = [load() for load in dataset.batches(0, slice(None))[:16]]
        loading = timed(lambda: deque(loop.load_batches(dataset, 0, threads, pin=False), maxlen=0))
        network = dataset.network()
        optimisers = make_optimisers(network, settings)
        train(first)
        print(json.dumps([sum(dataset.steps_by_round) / loading, len(first) / timed(lambda: train(first))]))
        sys.exit()

    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # as the command sets it
    cpu, loop._train = torch.device("cpu"), measure
    sys.exit(main(["train", *arguments, "--device", "cpu"]))


def training():
    """The same network and precision, on windows that are already in memory."""
    import torch

    from pyparaling.nnet.devices import choose_dtype, mixed_precision
    from pyparaling.nnet.hybrid import Hybrid
    from pyparaling.nnet.shapes import HybridShape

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
