"""Arks, scps and folders of vectors: merged, moved, gzipped, cut into ranges and damaged."""

import gzip
import json
import shutil
import struct
import tracemalloc

import kaldiio
import numpy as np
import pytest
from support import read_json, shell

from pyparaling import read_ark
from pyparaling.embed.vectors import write_vectors
from pyparaling.io import ark_stream
from pyparaling.io.ark import read_index
from pyparaling.runtime.errors import InputError

MATRIX = np.arange(120, dtype=np.float32).reshape(20, 6)


def vectors(folder, keys, value, **model):
    """Every vector of the folder is filled with `value`."""
    folder.mkdir(exist_ok=True)
    pairs = [(key, np.full(4, value, np.float32)) for key in keys]
    write_vectors(folder, folder, pairs, {"x": 1, "y": 3}, {"model": {"name": folder.name, "kind": "other", **model}})
    return folder


def append(source, target, prefix=""):
    with (target / "embeddings.scp").open("a") as scp:
        scp.writelines(prefix + line for line in (source / "embeddings.scp").read_text().splitlines(True))


def values(source):
    return {key: vector[0] for key, vector in read_ark(source).items()}


@pytest.mark.parametrize(("keys", "prefix"), [(["b1", "b2"], ""), (["a1", "a2"], "noisy-"), (["a1", "a2"], "x")])
@pytest.mark.parametrize("then", ["stays", "is moved", "is copied and rewritten"])
def test_appended_lines_read_their_own_ark(tmp_path, keys, prefix, then):
    a, b = vectors(tmp_path / "a", ["a1", "a2"], 1), vectors(tmp_path / "b", keys, 2)
    append(b, a, prefix)
    if then == "is moved":
        a = a.rename(tmp_path / "c")
    elif then != "stays":
        a = shutil.copytree(a, tmp_path / "c")
        vectors(tmp_path / "a", ["a1", "a2"], 3)
    assert values(a) == values(a / "embeddings.scp") == {"a1": 1, "a2": 1} | {prefix + key: 2 for key in keys}


@pytest.mark.parametrize("rewritten_keys", [["a1", "a2"], ["other"]])
def test_a_copy_reads_its_own_ark_after_the_original_is_rewritten(tmp_path, rewritten_keys):
    copy = shutil.copytree(vectors(tmp_path / "a", ["a1", "a2"], 1), tmp_path / "copy")
    vectors(tmp_path / "a", rewritten_keys, 3)
    assert values(copy) == values(copy / "y.scp") == {"a1": 1, "a2": 1}


def test_lines_taken_from_two_folders_with_the_same_keys(tmp_path):
    a, b = vectors(tmp_path / "a", ["u1", "u2"], 1), vectors(tmp_path / "b", ["u1", "u2"], 2)
    first, second = ((folder / "embeddings.scp").read_text().splitlines(True) for folder in (a, b))
    (a / "embeddings.scp").write_text(first[0] + second[1])
    assert values(a) == values(a.rename(tmp_path / "c")) == {"u1": 1, "u2": 2}


def test_a_missing_ark_is_not_replaced_by_its_namesake(tmp_path, caplog):
    a, b = vectors(tmp_path / "a", ["a1"], 1, fingerprint="1"), vectors(tmp_path / "b", ["b1"], 2, fingerprint="2")
    append(b, a)
    read_ark(a)
    assert "vectors of different models (a, b)" in caplog.text
    shutil.rmtree(b)
    with pytest.raises(InputError, match=r"b/embeddings\.ark, which does not exist"):
        read_ark(a)


def test_an_scp_replaced_by_another_folders_reads_that_folder(tmp_path):
    a, b = vectors(tmp_path / "a", ["a1"], 1), vectors(tmp_path / "b", ["b1"], 2)
    shutil.copy(b / "embeddings.scp", a)
    assert values(a) == {"b1": 2}


@pytest.mark.parametrize("shape", [(0,), (0, 0), (1, 0)])
def test_empty_vectors_are_refused(refused, tmp_path, shape):
    kaldiio.save_ark(str(tmp_path / "v.ark"), {"a": np.zeros(shape, np.float32)})
    assert "the vector of a is empty" in refused("export", tmp_path / "v.ark", tmp_path / "v.csv")


@pytest.mark.parametrize(
    "damage",
    [
        {"model": None},
        {"model": {"name": "a"}},
        {"blocks": None},
        {"blocks": []},
        {"blocks": [{"name": "x"}]},
        {"blocks": [{"name": "x", "start": "0", "end": 4}]},
        {"blocks": [{"name": "x", "start": 4, "end": 4}]},
        {"blocks": [{"name": "x", "start": 0, "end": 10**15}]},
        {"blocks": [{"name": "x", "start": 0, "end": 1}, {"name": "x", "start": 1, "end": 4}]},
    ],
)
def test_a_damaged_blocks_json_is_refused(refused, tmp_path, damage):
    record = vectors(tmp_path / "a", ["a1"], 1) / "blocks.json"
    record.write_text(json.dumps(read_json(record) | damage))
    assert "blocks.json: " in refused("export", record.parent, tmp_path / "v.csv")


@pytest.mark.parametrize("compression", [None, 2, 3, 5])
def test_ranges_equal_kaldis(program, tmp_path, compression):
    ark, scp = tmp_path / "m.ark", tmp_path / "m.scp"
    kaldiio.save_ark(str(ark), {"u": MATRIX}, compression_method=compression)
    ranges = ["0:9", "0:9,0:2", ":,3:5", "19:19,:", "5:21", ":"]
    scp.write_text("".join(f"k{number} {ark}:2[{text}]\n" for number, text in enumerate(ranges)))
    shell(program("copy-feats"), f"scp:{scp}", f"ark:{tmp_path}/out.ark")
    theirs = dict(kaldiio.load_ark(str(tmp_path / "out.ark")))
    assert len(theirs) == len(ranges)
    for key, entry in read_index(scp).items():
        for ours in (entry.read(), np.concatenate(list(entry.blocks()))):
            assert ours.shape == theirs[key].shape
            np.testing.assert_allclose(ours, theirs[key], atol=1e-4)


@pytest.mark.parametrize("text", ["0:23", "20:21", "0:9,0:6", "9:0", "-1:3", "4", "0:1,0:1,0:1"])
def test_a_wrong_range_is_refused(refused, tmp_path, text):
    kaldiio.save_ark(str(tmp_path / "m.ark"), {"u": MATRIX})
    (tmp_path / "m.scp").write_text(f"u m.ark:2[{text}]\n")
    assert "range" in refused("aggregate", tmp_path / "m.scp", tmp_path / "out").replace(str(tmp_path), "")


@pytest.mark.parametrize("options", [{}, {"text": True}, {"compression_method": 3}])
def test_gzipped_arks_are_read_directly_and_through_their_scp(cli, tmp_path, options):
    ark, scp = tmp_path / "m.ark", tmp_path / "m.scp"
    kaldiio.save_ark(str(ark), {"b": MATRIX, "a": MATRIX + 1}, str(scp), **options)
    expected = read_ark(ark)
    (tmp_path / "m.ark.gz").write_bytes(gzip.compress(ark.read_bytes()))
    ark.unlink()
    (tmp_path / "gz.scp").write_text(scp.read_text().replace("m.ark", "m.ark.gz"))
    for name in ("m.ark.gz", "m.scp", "gz.scp"):
        np.testing.assert_equal(read_ark(tmp_path / name), expected)
    cli("aggregate", "--nj", 2, "--pool", "mean", tmp_path / "m.ark.gz", tmp_path / "out")
    np.testing.assert_allclose(read_ark(tmp_path / "out")["a"], MATRIX.mean(axis=0) + 1, atol=0.01)


def test_the_limit_on_a_gzipped_ark_is_checked_while_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(ark_stream, "MAX_UNPACKED_BYTES", 1 << 20)
    packed = gzip.compress(bytes(1 << 22), 1)[:-8]  # reading to the end would find it cut short
    (tmp_path / "big.gz").write_bytes(packed)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read_ark(tmp_path / "big.gz")
    (tmp_path / "cut.gz").write_bytes(packed[:100])
    with pytest.raises(InputError, match="cut short"):
        read_ark(tmp_path / "cut.gz")


@pytest.mark.parametrize(
    "entry",
    [
        b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1),
        b"\0BFM " + struct.pack("<bibi", 4, 4096, 4, 2**20),
        b"\0BFM " + struct.pack("<bibi", 4, -1, 4, 1) + bytes(8),
        b"\0BCM " + struct.pack("<ffii", 0, 1, 2**20, 2**20),
        b"\0B\4" + struct.pack("<i", 2**31 - 1),
        b"\0B\4" + struct.pack("<i", -1) + b"\4\0\0\0\0",
        b"\0B\4" + struct.pack("<i", 2) + bytes(10),
        b" [\n 1 2\n 3 ]\n",
        b" [ 1 2",
        b"1 99999999999999999999999\n",
    ],
)
def test_a_damaged_entry_is_refused_without_a_large_allocation(tmp_path, entry):
    (tmp_path / "m.ark").write_bytes(b"u " + entry)
    (tmp_path / "m.scp").write_text("u m.ark:2\n")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="cut short or is not a Kaldi array"):
            list(read_index(tmp_path / "m.scp")["u"].blocks())
        assert tracemalloc.get_traced_memory()[1] < 1 << 25
    finally:
        tracemalloc.stop()


def test_a_text_ark_saved_on_windows_is_read(tmp_path):
    (tmp_path / "t.ark").write_bytes(b"\xef\xbb\xbfv\t[ 0 0.5 ]\r\n\r\nm  [\r\n 1 2\r\n 3 4 ]\r\ni 7 8\r\n")
    assert {key: array.tolist() for key, array in read_ark(tmp_path / "t.ark").items()} == {
        "v": [0, 0.5],
        "m": [[1, 2], [3, 4]],
        "i": [7, 8],
    }


def test_a_range_may_end_three_rows_past_its_matrix_as_in_kaldi(tmp_path):
    kaldiio.save_ark(str(tmp_path / "m.ark"), {"u": MATRIX})
    (tmp_path / "m.scp").write_text(f"u m.ark:2[0:{len(MATRIX) + 2}]\n")
    np.testing.assert_array_equal(read_index(tmp_path / "m.scp")["u"].read(), MATRIX)
