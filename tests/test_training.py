"""Alignment and training, on real speech."""

import sys

import kaldiio
import numpy as np
import pytest
import safetensors.numpy
import torch
from scipy.spatial.distance import pdist
from sklearn.metrics import roc_curve
from support import distance, load_scp, read_json, read_rows, shell, write_table, write_wav

from pyparaling import read_ark
from pyparaling.cli import main
from pyparaling.corpora.emodb import read_emodb
from pyparaling.hmm.aligner import read_ctm
from pyparaling.hmm.lexicon import Lexicon, read_lexicon
from pyparaling.nnet.xvector import Xvector, _CosineHead, equal_error_rate
from pyparaling.settings.common import DataOptions

SMALL = ["--width", 32, "--epochs", 1, "--batch-size", 128]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
# The two processes have 3 and 8 of the rows.
NORMALISE_OWN_ROWS = """
import sys, torch
from pyparaling.nnet.xvector import SharedBatchNorm

torch.distributed.init_process_group("gloo")
rank, layer = torch.distributed.get_rank(), SharedBatchNorm(4)
rows, gradient = (whole.split([3, 8])[rank] for whole in torch.load(f"{sys.argv[1]}/given.pt"))
outputs = layer(rows.requires_grad_())
outputs.backward(gradient)
torch.save([outputs.detach(), rows.grad, layer.state_dict()], f"{sys.argv[1]}/{rank}.pt")
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def aligned(emodb, tmp_path_factory):
    """A table of 60 EmoDB clips, and its alignment."""
    folder = tmp_path_factory.mktemp("aligned")
    clips = read_emodb(emodb[0].parent, DataOptions())[::9]
    rows = [{"file": clip.audio.source, "id": clip.key, "speaker": clip.speaker, "text": clip.text} for clip in clips]
    table = write_table(folder / "t.csv", rows)
    assert main(["align", "--language=de", "--textgrids", "--held-out=03", str(table), str(folder / "ali")]) == 0
    return table, folder / "ali"


@pytest.mark.slow
def test_word_onsets_of_emodb_are_as_good_as_kaldis(cli, real_data, tmp_path):
    cli("prepare", "emodb", real_data / "emodb", tmp_path / "data")
    messages = cli("align", "--language", "de", tmp_path / "data", tmp_path / "ali").err
    words = read_ctm(tmp_path / "ali" / "words.ctm")
    lines = [line.split("\t") for line in (real_data / "emodb" / "word_onsets.tsv").read_text("utf-8").splitlines()]
    errors = np.abs([words[key][int(place)].start - float(start) for key, place, _, start in lines[1:]])
    assert (errors <= 0.025).mean() >= 0.78
    assert (errors <= 0.050).mean() >= 0.91
    states = read_json(tmp_path / "ali" / "alignment.json")["states"]
    assert states < 911
    assert f"{states} tied states" in messages
    assert "too little" in messages


def test_transcripts_are_normalised():
    texts = {"a": "Hello, WORLD! 42 zorblat <laugh> [cough] well-known …", "b": ""}
    found = Lexicon(language="en", tags={"<laugh>": "LAUGH"}).transcribe(texts)
    assert [word.origin for word in found["a"]] == ["lexicon", "lexicon", "g2p", "g2p", "tag", "unknown tag", "lexicon"]
    assert found["a"][2].pronunciations[0][0] == "F"
    assert len(found["a"][0].pronunciations) == 2
    assert found["b"] == []
    assert Lexicon({"a": [("AH",)]}).transcribe({"a": "a b"})["a"][1].pronunciations == (("SPN",),)


def test_lexicons_of_other_tools_are_read(tmp_path):
    (tmp_path / "l.txt").write_bytes(b";;; note\r\nREAD  R IY D\r\nREAD(2)  R EH D # past\r\nthe\t0.99\t0.1\tDH AH\r\n")
    assert read_lexicon(tmp_path / "l.txt") == {"read": [("R", "IY", "D"), ("R", "EH", "D")], "the": [("DH", "AH")]}


def test_transcripts_too_long_are_listed_and_fail_the_stage_if_most_are(cli, refused, aligned, tmp_path):
    rows = read_rows(aligned[0])[:5]
    rows[0]["text"], rows[1]["text"] = rows[0]["text"] * 30, ""
    rows[2]["text"] += " <hm>"
    messages = cli("align", "--model", aligned[1], write_table(tmp_path / "t.csv", rows), tmp_path / "out").err
    assert (tmp_path / "out" / "unaligned.txt").read_text().startswith(rows[0]["id"])
    assert "1 empty transcript" in messages
    assert "<hm>" in messages
    assert "<hm>" not in (tmp_path / "out" / "words.ctm").read_text("utf-8")
    table = write_table(tmp_path / "t.csv", [row | {"text": rows[0]["text"]} for row in rows])
    assert "5 of 5 transcripts are too long" in refused("align", "--language", "de", table, tmp_path / "out")


def test_the_shipped_hybrid_aligns_english(cli, real_data, tmp_path):
    cli("prepare", "librispeech", "--splits", "dev-clean", real_data / "LibriSpeech", tmp_path / "data")
    from pyparaling.data.loading import load_data

    clip = load_data(tmp_path / "data")[0]
    table = write_table(tmp_path / "t.csv", [{"id": "a", "file": clip.audio.source, "text": clip.text, "speaker": "s"}])
    cli("align", "--model", "hybrid-v1", table, tmp_path / "ali")
    assert [word.label for word in read_ctm(tmp_path / "ali" / "words.ctm")["a"]] == clip.text.split()
    cli("decode", "--speakers", "s", "hybrid-v1", table, tmp_path / "ali", tmp_path / "decode")
    assert read_json(tmp_path / "decode" / "decoding.json")["phone_error_rate"] < 35


@pytest.mark.parametrize("source", ["phones.ctm", "textgrids", "pdfs.ark"])
def test_other_tools_alignments_train_a_hybrid(cli, aligned, tmp_path, source):
    table, ours = aligned
    kaldiio.save_ark(str(tmp_path / "pdfs.ark"), load_scp(ours / "ali.scp"))
    cli("train", "hybrid", *SMALL, table, (tmp_path if source == "pdfs.ark" else ours) / source, tmp_path / "m")
    record = read_json(tmp_path / "m" / "model.json")
    assert record["training"]["history"][-1]["frame_accuracy"] > 200 / record["states"]


def test_a_resumed_training_equals_an_unbroken_one(cli, interrupted_training, aligned, tmp_path, monkeypatch):
    monkeypatch.setattr("pyparaling.nnet.hybrid.BUFFER_FRAMES", 4000)
    command = ["train", "hybrid", "--perturb", *SMALL, *aligned]
    cli(*command, tmp_path / "whole")
    interrupted_training(command, tmp_path / "broken")
    assert (tmp_path / "broken" / "model.safetensors").read_bytes() == (
        tmp_path / "whole" / "model.safetensors"
    ).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["hybrid", "xvector"])
def test_two_processes_under_torchrun_train_what_one_does(cli, aligned, tmp_path, kind):
    arguments = [*SMALL, *aligned] if kind == "hybrid" else ["--width", 16, "--epochs", 2, aligned[0]]
    command = ["train", kind, "--precision", "float32", *arguments]
    cli(*command, tmp_path / "one")
    shell(*TORCHRUN, "--nproc-per-node=2", "-m", "pyparaling", *command, tmp_path / "two", timeout=600)
    one, two = (safetensors.numpy.load_file(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    # Sums run in another order, which Adam magnifies. A bias before batch normalisation gets little else.
    for name in (name for name in one if kind == "hybrid" or not name.endswith(".bias")):
        assert distance(two[name], one[name]) < (0.02 if kind == "hybrid" else 0.05), name


@pytest.mark.slow
def test_batch_normalisation_in_two_processes_has_the_gradient_of_one(tmp_path):
    torch.manual_seed(0)
    rows, gradient = 3 * torch.randn(11, 4) + torch.arange(11)[:, None], torch.randn(11, 4)
    torch.save([rows, gradient], tmp_path / "given.pt")
    (tmp_path / "normalise.py").write_text(NORMALISE_OWN_ROWS)
    shell(*TORCHRUN, "--nproc-per-node=2", tmp_path / "normalise.py", tmp_path, timeout=600)
    outputs, gradients, states = zip(*(torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1)), strict=True)
    layer = torch.nn.BatchNorm1d(4, affine=False)
    expected = layer(rows.requires_grad_())
    expected.backward(gradient)
    torch.testing.assert_close(torch.cat(outputs), expected)
    torch.testing.assert_close(torch.cat(gradients), rows.grad)
    for state in states:
        torch.testing.assert_close(state, layer.state_dict())


def test_xvectors_of_short_clips_with_musan_and_rooms(cli, aligned, tmp_path):
    for name in ("musan/noise", "musan/music", "musan/speech", "rooms"):
        write_wav(tmp_path / name / "a.wav")
    table = write_table(tmp_path / "t.csv", [row | {"start": 0, "end": 1.2} for row in read_rows(aligned[0])])
    noises = ["--augment", "--musan", tmp_path / "musan", "--rirs", tmp_path / "rooms"]
    messages = cli("train", "xvector", "--width", 16, "--epochs", 3, *noises, table, tmp_path / "m").err
    assert "most clips hold under 2 s" in messages
    assert read_json(tmp_path / "m" / "model.json")["verification"]["speakers"] == 2
    cli("embed", "--model", tmp_path / "m", write_wav(tmp_path / "silent.wav", np.zeros(100)), tmp_path / "e")
    assert np.isfinite(read_ark(tmp_path / "e")["silent"]).all()


def test_training_computes_every_third_of_the_frames_that_extraction_does():
    torch.manual_seed(0)
    network = Xvector(5, width=8).eval()
    for length in (15, 20, 21, 22):
        frames = torch.randn(2, length, 5)
        network.training = False
        whole = network.embed(frames)[-1]
        network.training = True  # of this module alone, so that the normalisation stays as it is
        torch.testing.assert_close(network.embed(frames)[-1], whole[:, ::3])


def test_the_x_vector_of_a_margin_network_is_what_its_loss_compared():
    torch.manual_seed(0)
    network, frames = Xvector(5, width=8), 3 + torch.randn(16, 30, 5)
    network.head = _CosineHead(8, speakers=3)
    network(frames)
    compared = network.eval().head.norm(network.embed(frames)[0])
    network.drop_head()
    torch.testing.assert_close(network(frames), compared)


@pytest.mark.slow
def test_the_recorded_equal_error_rate_is_that_of_the_extracted_x_vectors(cli, real_data, tmp_path):
    for part in ("train-clean-5", "dev-clean"):
        cli("prepare", "librispeech", "--splits", part, real_data / "LibriSpeech", tmp_path / part)
    options = ["--width=32", "--epochs=2", "--chunk-frames=100", "--margin=0.2", "--speed-perturb"]
    options.append("--learning-rate=0.005")  # as in egs/speakers
    cli("train", "xvector", *options, "--trials", tmp_path / "dev-clean", tmp_path / "train-clean-5", tmp_path / "m")
    cli("embed", "--model", tmp_path / "m", tmp_path / "dev-clean", tmp_path / "vectors")
    vectors = read_ark(tmp_path / "vectors")
    same = pdist([[int(key.partition("-")[0])] for key in vectors]) == 0
    rate = equal_error_rate(-pdist(list(vectors.values()), "cosine"), same)
    assert read_json(tmp_path / "m/model.json")["verification"]["equal_error_rate"] == pytest.approx(rate, abs=1)
    assert rate < 35  # chance is 50


def test_the_equal_error_rate_is_where_the_two_errors_cross():
    same = np.arange(20_000) % 2 == 0
    scores = np.random.default_rng(0).normal(2 * same, 1)
    false_alarms, hits, _ = roc_curve(same, scores)
    assert equal_error_rate(scores, same) == pytest.approx(100 * np.maximum(false_alarms, 1 - hits).min(), abs=0.1)
    assert equal_error_rate(scores, same) == pytest.approx(15.87, abs=0.7)  # the normal tail beyond one deviation
