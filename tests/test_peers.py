"""Other people's extractors, against their own libraries. The models are tiny and untrained, so nothing is fetched."""

import hashlib
import json
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import safetensors.torch
import torch
from support import COMMAND, RATE, ROOT, distance, read_json, read_rows, shell, voice

from pyparaling import Embedder, InputError, load_model
from pyparaling.embed import hugging_face
from pyparaling.runtime.files import content_digest, digest

pytestmark = pytest.mark.slow
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
SIZES |= {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}


def saved(kind, folder, rate=RATE, **changes):
    import transformers

    torch.manual_seed(0)
    if kind == "whisper":
        sizes = {"d_model": 24, "encoder_layers": 3, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 8}
        config, front_end = transformers.WhisperConfig(**sizes), transformers.WhisperFeatureExtractor()
    else:
        config = transformers.AutoConfig.for_model(kind, **SIZES | changes)
        front_end = transformers.Wav2Vec2FeatureExtractor(sampling_rate=rate)
    if kind == "wav2vec2-bert":
        front_end = transformers.SeamlessM4TFeatureExtractor()
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(folder)
    front_end.save_pretrained(folder)
    return model.encoder if kind == "whisper" else model, front_end


@pytest.mark.parametrize(
    ("kind", "changes"),
    [("wav2vec2", {}), ("wav2vec2", {"do_stable_layer_norm": True}), ("hubert", {}), ("wavlm", {}), ("whisper", {})],
)
def test_frames_equal_the_librarys(tmp_path, kind, changes):
    encoder, front_end = saved(kind, tmp_path, **changes)
    inputs = front_end(voice(1), sampling_rate=RATE, return_tensors="pt")
    with torch.no_grad():
        output = encoder(inputs[front_end.model_input_names[0]], output_hidden_states=True)
    model = load_model(tmp_path, precision="float32")
    for layer, expected in ((1, output.hidden_states[1]), (2, output.hidden_states[2]), (3, output.last_hidden_state)):
        np.testing.assert_allclose(model.frames(voice(1), RATE, layer=layer), expected[0, :50], atol=1e-5)
    assert len(model.frames(voice(45), RATE)) == pytest.approx(45 * 50, abs=2)
    assert np.isfinite(model.embed(voice()[:10], RATE)).all()
    assert distance(load_model(f"hf:{tmp_path}").embed(voice(1), RATE), model.embed(voice(1), RATE)) < 0.05


@pytest.mark.parametrize("samples", [RATE, RATE + 160])  # an even and an odd number of filter bank frames
def test_w2v_bert_equals_the_library_and_loads_only_the_layers_that_it_runs(tmp_path, samples):
    encoder, front_end = saved("wav2vec2-bert", tmp_path, num_hidden_layers=24)
    inputs = front_end(sound := voice(2)[:samples], sampling_rate=RATE, return_tensors="pt")
    with torch.no_grad():
        expected = encoder(**inputs, output_hidden_states=True).hidden_states
    model = load_model(f"hf:{tmp_path}")
    assert model.blocks() == [f"layer{layer}_{pool}" for layer in (4, 5, 6) for pool in ("mean", "std")]
    for layer, loaded in ((4, 6), (10, 10), (24, 24), (5, 24)):
        frames = expected[layer][inputs["attention_mask"] == 1]
        np.testing.assert_allclose(model.frames(sound, RATE, layer=layer), frames, atol=1e-4)
        assert len(model._extractor._encoder.encoder.layers) == loaded
    for odd in (voice()[:10], np.zeros(RATE), voice(45)):
        assert np.isfinite(model.embed(odd, RATE)).all()


@pytest.mark.parametrize(
    ("changes", "frames_per_second"),
    [({"conv_stride": [5, 2, 2, 2, 2, 2, 1]}, 100), ({"rate": 8000}, 25), ({"add_adapter": True}, 50)],
)
def test_the_frame_rate_and_the_sample_rate_come_from_the_model(tmp_path, changes, frames_per_second):
    saved("wav2vec2", tmp_path, **changes)
    model = load_model(tmp_path)
    assert model._extractor.frames_per_second == frames_per_second
    for layer in (1, 3):
        assert len(model.frames(voice(2), RATE, layer=layer)) == pytest.approx(2 * frames_per_second, abs=2)
    assert np.isfinite(model.embed(voice()[:10], RATE)).all()


def test_a_teacher_whose_frames_do_not_fit_the_students_is_refused(refused, tones, tmp_path):
    saved("wav2vec2", tmp_path / "model", conv_stride=[5, 3, 2, 2, 2, 2, 1])
    assert "no multiple" in refused("teach", "--teacher", tmp_path / "model", tones, tmp_path / "out")


def test_whisper_on_a_clips_own_length_equals_the_librarys_encoder_on_30_seconds(tmp_path):
    encoder, front_end = saved("whisper", tmp_path / "whisper")
    with torch.no_grad():
        features = front_end(voice(30), sampling_rate=RATE, return_tensors="pt").input_features
        expected = torch.nn.functional.layer_norm(
            encoder(features, output_hidden_states=True).hidden_states[2][0], [24]
        )
    model = load_model(f"whisper:{tmp_path}/whisper", precision="float32")
    np.testing.assert_allclose(model.frames(voice(30), RATE, layer=2), expected, atol=1e-4)
    assert model.blocks() == ["layer1_mean", "layer1_std"]
    assert [len(model.frames(voice(seconds), RATE)) for seconds in (0.001, 1, 45)] == [1, 50, 45 * 50]
    saved("hubert", tmp_path / "hubert")
    with pytest.raises(InputError, match="name it hf:"):
        load_model(f"whisper:{tmp_path}/hubert")


@pytest.mark.parametrize(
    ("kind", "head"),
    [
        ("wav2vec2", "CTC"),
        ("wavlm", "AudioClassification"),
        ("whisper", "SpeechSeq2Seq"),
        ("whisper", "AudioClassification"),
    ],
)
def test_a_checkpoint_with_a_head_loads_its_encoder(tmp_path, kind, head):
    import transformers

    saved(kind, tmp_path / "plain")
    whole = getattr(transformers, f"AutoModelFor{head}").from_pretrained(tmp_path / "plain")
    whole.save_pretrained(shutil.copytree(tmp_path / "plain", tmp_path / "head"))
    plain, with_head = (load_model(tmp_path / name).embed(voice(), RATE) for name in ("plain", "head"))
    np.testing.assert_array_equal(plain, with_head)


@pytest.mark.parametrize("kind", ["wav2vec2", "whisper"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda key, weight: {f"backbone.{key}": weight}, "lacks .* such as backbone"),
        (lambda key, weight: {} if "encoder.layers.1." in key else {key: weight}, "lacks .* encoder.layers.1"),
        (lambda key, weight: {key: weight[1:] if "k_proj.weight" in key else weight}, "differ from those in config"),
        (lambda key, weight: {key: weight * np.nan if "k_proj.weight" in key else weight}, "NaN"),
    ],
    ids=["prefix", "missing layer", "other shape", "NaN"],
)
def test_a_checkpoint_whose_weights_do_not_all_load_is_refused(tmp_path, kind, change, cause):
    saved(kind, tmp_path)
    path, changed = tmp_path / "model.safetensors", {}
    for key, weight in safetensors.torch.load(path.read_bytes()).items():
        changed |= change(key, weight)
    path.write_bytes(safetensors.torch.save(changed, {"format": "pt"}))
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path)


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
def test_a_checkpoint_that_is_not_itself_is_named(refused, tones, tmp_path, file):
    saved("wav2vec2", tmp_path / "model")
    (tmp_path / "model/model.safetensors").unlink()
    command = ["embed", "--model", tmp_path / "model", tones, tmp_path / "out"]
    (tmp_path / "model" / file).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    assert f"{file}: is a Git LFS pointer" in refused(*command)
    for content in (b"", bytes(range(256))):
        (tmp_path / "model" / file).write_bytes(content)
        assert "cannot be loaded" in refused(*command)


def test_a_classifier_knows_its_hugging_face_model(cli, refused, tones, tmp_path):
    saved("wav2vec2", tmp_path / "model")
    cli("fit", "--model", f"hf:{tmp_path}/model", "--pool", "mean,std", "--nj", 2, tones, tmp_path / "c")
    assert len(read_json(tmp_path / "c/results.json")["conditions"]) == 6
    right = [row["label"] in row["id"] for row in read_rows(cli("predict", tmp_path / "c", tones).out)]
    assert sum(right) >= 20  # of 24, with random weights
    saved("hubert", tmp_path / "model")
    assert "another model" in refused("predict", tmp_path / "c", tones)


COMMIT = "c0ffee00" * 5
FROM_THE_HUB = """
import os, sys, threading, pyparaling
from huggingface_hub import file_exists

pyparaling.fit(sys.argv[1], "c", model="hf:clinic/voices", augment=False, controls=False)
for thread in threading.enumerate():
    if "conversion" in thread.name:
        thread.join()
file_exists("clinic/voices", "mark")  # in the log of requests
os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "0"
pyparaling.load_model("hf:clinic/voices")
"""


@pytest.fixture
def hub(tmp_path):
    """A mock of the hub with one model, which has no safetensors. Its API answers 404, which ends any conversion."""
    model, _ = saved("wav2vec2", folder := tmp_path / "published")
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(self.path)
            file = folder / self.path.rpartition("/")[2]
            content = file.read_bytes() if "/resolve/" in self.path and file.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("Content-Length", str(len(content)))
            if content:
                self.send_header(
                    "ETag", hashlib.new("sha256" if file.suffix == ".bin" else "sha1", content).hexdigest()
                )
            else:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_hub_model_is_only_downloaded_and_its_copies_serve_its_classifier(hub, cli, refused, tones, tmp_path):
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR") if name in os.environ}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "home")}
    shell(sys.executable, "-c", FROM_THE_HUB, tones, cwd=tmp_path, env=environment)
    mark = hub.requests.index("/clinic/voices/resolve/main/mark")
    conversion = "/api/models/clinic/voices"  # its first request
    assert conversion not in hub.requests[:mark] and conversion in hub.requests[mark:]

    classifier, copy = tmp_path / "c", tmp_path / "published"
    assert read_json(classifier / "classifier.json")["extractor"]["fingerprint"] == digest(COMMIT)[:16]  # as released
    (copy / "vocab.json").write_text("{}")
    (snapshot,) = tmp_path.glob(f"home/hub/*/snapshots/{COMMIT}")
    expected = cli("predict", "--model", snapshot, classifier, tones).out
    assert sum(row["label"] in row["id"] for row in read_rows(expected)) >= 20
    assert cli("predict", "--model", copy, classifier, tones).out == expected
    assert len(read_rows(cli("predict", "--model", copy, f"{classifier},sex-v1", tones).out)) == 24
    settings = copy / "preprocessor_config.json"
    settings.write_text(json.dumps(read_json(settings) | {"do_normalize": False}))
    assert "another model" in refused("predict", "--model", copy, classifier, tones)


def test_a_local_model_keeps_the_fingerprint_that_released_classifiers_know(tmp_path):
    saved("whisper", tmp_path)
    plain, own_length = (load_model(f"{prefix}:{tmp_path}")._extractor.description for prefix in ("hf", "whisper"))
    assert plain["fingerprint"] == digest(content_digest(sorted(tmp_path.iterdir())))[:16]
    assert own_length["fingerprint"] == digest("whisper:", plain["fingerprint"])[:16]
    files = (tmp_path / name for name in ("config.json", "preprocessor_config.json", "model.safetensors"))
    assert plain["content"] == digest("hf:", [hashlib.sha256(file.read_bytes()).digest() for file in files])[:16]
    assert plain["content"] != own_length["content"]


def test_emotion_large_knows_the_content_of_w2v_bert():
    """These are the SHA-256 hashes of config.json, preprocessor_config.json and model.safetensors at its commit."""
    hashes = (
        "f5572bd5998b68182e9c328a43127ed21fed687f6910497136b91a4e3b0e3675",
        "8e6281aad64f97e40534135a59dcc5d33571efae376f2a25adf5551951897ab4",
        "eb890c9660ed6e3414b6812e27257b8ce5454365d5490d3ad581ea60b93be043",
    )
    recorded = read_json(ROOT / "pyparaling/models/emotion-large-v1/classifier.json")["extractor"]
    assert recorded["content"] == digest("hf:", list(map(bytes.fromhex, hashes)))[:16]


@pytest.mark.parametrize(("limit", "at_once"), [(0, 1), (float("inf"), 2)])
def test_only_as_many_windows_run_at_once_as_memory_allows(tmp_path, monkeypatch, limit, at_once):
    saved("wav2vec2", tmp_path)
    monkeypatch.setattr(hugging_face, "memory_limit", lambda: limit)
    monkeypatch.setattr(hugging_face, "_WINDOW_BYTES", 1 << 20)
    extractor, both = load_model(tmp_path)._extractor, threading.Barrier(2)

    def wait_for_the_other(*_):
        with suppress(threading.BrokenBarrierError):
            both.wait(timeout=1 if at_once == 1 else 60)

    extractor._encoder.register_forward_pre_hook(wait_for_the_other)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: extractor.matrix([[voice()]], ["layer1_mean"]), range(2))
    assert both.broken == (at_once == 1)
    np.testing.assert_array_equal(first, second)


def test_without_the_network_or_the_extra_the_remedy_is_named(refused, tones, tmp_path, monkeypatch):
    command = ["embed", "--model", "hf:facebook/wav2vec2-base-960h", tones, tmp_path / "out"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    (line,) = shell(*COMMAND, *command, status=1, env=offline).err.splitlines()
    assert "check its name and the network" in line
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "'.[hf]'" in refused(*command)


def test_opensmile_is_a_baseline_in_the_study(cli, tones, tmp_path):
    import opensmile

    expected = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02).process_file(str(tones.parent / "s0_low0.wav"))
    model = load_model("opensmile:eGeMAPSv02")
    np.testing.assert_allclose(model.embed(tones.parent / "s0_low0.wav"), expected.to_numpy()[0])
    assert np.isfinite(model.embed(np.zeros(5), RATE)).all()
    assert "non-commercial" in cli("embed", "--model", "opensmile:eGeMAPSv02", "--nj", 2, tones, tmp_path / "smile").err
    cli("embed", "--pool", "mean", tones, tmp_path / "ours")
    cli("study", tones, tmp_path / "ours", tmp_path / "smile", tmp_path / "out")
    assert read_json(tmp_path / "out" / "results.json")["baseline"]["systems"] == ["opensmile:eGeMAPSv02"]
    names = list(expected.columns)
    assert Embedder("opensmile:eGeMAPSv02").get_feature_names_out().tolist() == names
    for source, suffix in (("smile", "csv"), ("smile/embeddings.scp", "npz"), ("smile/eGeMAPSv02.scp", "arff")):
        cli("export", tmp_path / source, tmp_path / f"smile.{suffix}")
    assert (
        list(read_rows(tmp_path / "smile.csv")[0])[3:] == np.load(tmp_path / "smile.npz")["columns"].tolist() == names
    )
    assert f"@attribute '{names[-1]}' numeric" in (tmp_path / "smile.arff").read_text()
