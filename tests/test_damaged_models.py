"""A damaged model is refused with one line, and never gives vectors."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, read_json, write_table, write_wav

from pyparaling import InputError, load_model
from pyparaling.io.stored import SHIPPED, read_arrays, write_arrays
from pyparaling.nnet.stored import open_network, save_weights

RELEASED = ROOT / "tests" / "fixtures" / "v1"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture
def copy(tmp_path):
    return lambda folder: shutil.copytree(folder, tmp_path / "model")


@pytest.fixture
def use(refused, tmp_path):
    """Use a model folder as its kind is used, and return the error."""
    write_wav(tmp_path / "a.wav")
    row = {"file": "a.wav", "speaker": "s", "text": "low", "label": "1", "document": "d", "start": 0, "end": 0.5}
    table = write_table(tmp_path / "table.csv", [row])

    def run(model, command="embed --model"):
        line = refused(*command.split(), model, table, tmp_path / "out")
        assert not (tmp_path / "out").exists()
        return line

    return run


def overwrite(path, content):
    with path.open("r+b") as stream:
        stream.seek(path.stat().st_size // 2)
        stream.write(content)


@pytest.mark.parametrize("name", ["compact-v1", "hybrid-v1"])
def test_zeros_in_a_copy_of_a_shipped_model_are_found(name, copy, use):
    model = copy(SHIPPED / name)
    assert open_network(model).weights()
    overwrite(model / "model.safetensors", bytes(4096))
    assert "model.safetensors: is damaged (the weights do not match their checksum)" in use(model)


def test_any_changed_bit_of_new_weights_is_found_or_harmless(copy):
    model, random = copy(RELEASED / "xvector"), np.random.default_rng(0)
    weights = open_network(model).weights()
    save_weights(model, weights)
    whole, refusals = (model / "model.safetensors").read_bytes(), 0
    for place in random.integers(len(whole), size=200):
        changed = bytearray(whole)
        changed[place] ^= 1 << random.integers(8)
        (model / "model.safetensors").write_bytes(changed)
        try:
            np.testing.assert_equal(open_network(model).weights(), weights)
        except InputError:
            refusals += 1
    assert refusals > 190


@pytest.mark.parametrize("content", [b"\xff" * 4096, np.random.default_rng(0).bytes(256)], ids=["NaN", "random"])
def test_garbage_in_released_weights_is_found_without_a_checksum(content, copy, use):
    model = copy(RELEASED / "hybrid")
    overwrite(model / "model.safetensors", content)
    assert "NaN, infinite or huge" in use(model)
    assert "NaN, infinite or huge" in use(model, "align --model")


def test_weights_that_the_user_saved_again_still_load(copy):
    model = copy(RELEASED / "xvector")
    weights = open_network(model).weights()
    save_weights(model, weights)
    safetensors.numpy.save_file(
        weights | {"embedding.bias": weights["embedding.bias"] + 1}, model / "model.safetensors"
    )
    assert open_network(model).weights()["embedding.bias"] == pytest.approx(weights["embedding.bias"] + 1)


STORED_FILES = [
    ("compact", "model.safetensors", "embed --model"),
    ("compact", "model.json", "embed --model"),
    ("hybrid", "hmm.npz", "align --model"),
    ("aligner", "gmm.npz", "align --model"),
    ("paper_summariser", "summariser.npz", "summarize run"),
]


@pytest.mark.parametrize(("folder", "file", "command"), STORED_FILES)
def test_a_file_that_is_not_itself_is_named(folder, file, command, copy, use):
    model = copy(RELEASED / folder)
    whole = (model / file).read_bytes()
    (model / file).write_text(LFS_POINTER)
    assert f"{file}: is a Git LFS pointer" in use(model, command)
    for content in (b"", whole[: len(whole) // 2], b"<html>Not found</html>", b"[]"):
        (model / file).write_bytes(content)
        assert f"{file}: is damaged" in use(model, command)
    (model / file).unlink()
    (model / file).symlink_to(file)
    assert str(model) in use(model, command)


def test_any_changed_byte_of_an_npz_is_found_or_harmless(tmp_path):
    arrays, path = {"a": np.arange(300.0), "b": np.array(["x", "y"])}, tmp_path / "arrays.npz"
    write_arrays(path, arrays)
    whole, refusals = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(dict(read_arrays(path, arrays)), arrays)
        except InputError:
            refusals += 1
    assert refusals > len(whole) / 2


def test_a_missing_array_is_named(copy, use):
    model = copy(RELEASED / "aligner")
    arrays = read_arrays(model / "gmm.npz")
    for missing in arrays:
        write_arrays(model / "gmm.npz", {name: array for name, array in arrays.items() if name != missing})
        assert f"gmm.npz: is damaged ('{missing}' is missing)" in use(model, "align --model")


def without_each_key(record):
    for key, value in record.items():
        yield key, {name: item for name, item in record.items() if name != key}
        if isinstance(value, dict):
            yield from ((inner, record | {key: rest}) for inner, rest in without_each_key(value))


@pytest.mark.parametrize("kind", ["hybrid", "compact", "xvector"])
def test_a_record_without_a_key_is_refused_or_gives_the_same_model(kind, copy):
    model, samples = copy(RELEASED / kind), np.random.default_rng(0).normal(0, 0.1, 4000)
    expected, needed = load_model(model).embed(samples, 16000), set()
    for key, record in without_each_key(read_json(model / "model.json")):
        (model / "model.json").write_text(json.dumps(record))
        try:
            np.testing.assert_array_equal(load_model(model).embed(samples, 16000), expected)
        except InputError as error:
            assert "model.json: is damaged" in str(error)
            needed.add(key)
    assert needed >= {"format", "kind", "front_end", "high_hz", "shape", "width"}


def test_files_of_two_models_are_refused(copy, use):
    model = copy(RELEASED / "hybrid")
    shutil.copy(RELEASED / "compact" / "model.safetensors", model)
    assert "do not belong together" in use(model)


@pytest.mark.parametrize("command", ["embed --model", "align --model", "fit --model", "summarize run"])
def test_a_looping_link_is_no_model(command, use, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert str(tmp_path / "loop") in use(tmp_path / "loop", command)
    with pytest.raises(InputError, match="looping link"):
        load_model(f"untrained:{tmp_path / 'loop'}")
