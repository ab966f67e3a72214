"""lhotse's recordings, cuts and Shar, compared with what lhotse itself loads."""

import gzip
import json
import pickle
import shlex
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import soxr
from lhotse import AudioSource, CutSet, Recording, RecordingSet, SupervisionSegment, SupervisionSet
from lhotse.cut import MixedCut, MultiCut
from media import chirp, encode
from support import RATE, voice, write_wav

from pyparaling.audio.loader import probe, read_samples
from pyparaling.audio.types import Audio, AudioError
from pyparaling.data import manifest_files
from pyparaling.data.clips import audio_fingerprint
from pyparaling.data.loading import load_data
from pyparaling.data.manifests import holds_manifests
from pyparaling.runtime.errors import InputError
from pyparaling.settings.common import DataOptions

PIPES = DataOptions(allow_pipes=True)


@pytest.fixture
def new_cut(tmp_path):
    """Make a cut of noise, so that a shift by one sample shows. With `fields`, a supervision covers it."""
    random = np.random.default_rng(0)

    def make(name, seconds=1.0, channels=1, rate=RATE, **fields):
        samples = random.normal(0, 0.1, (round(seconds * rate), channels))
        cut = Recording.from_file(write_wav(tmp_path / "wav" / f"{name}.wav", samples, rate)).to_cut()
        if fields:
            cut.supervisions = [SupervisionSegment(name, name, 0, cut.duration, cut.channel, **fields)]
        return cut

    return make


@pytest.fixture
def clips_of(tmp_path):
    def read(*cuts, options=None):
        CutSet(list(cuts)).to_file(tmp_path / "cuts.jsonl.gz")
        return {clip.key: clip for clip in load_data(tmp_path / "cuts.jsonl.gz", options)}

    return read


def assert_audio(audio, loaded, rate=RATE):
    """`loaded` has lhotse's shape, (channels, samples)."""
    expected = np.float32(loaded).mean(axis=0)
    np.testing.assert_allclose(read_samples(audio), soxr.resample(expected, rate, RATE), atol=1e-5)
    assert probe(audio).seconds == pytest.approx(len(expected) / rate)


def random_cut(random, speech, noise, impulse_response):
    cut = speech
    for step in random.choice(["truncate", "pad", "mix", "speed", "volume", "reverb", "channel"], random.integers(5)):
        if step == "truncate":
            offset, duration = random.uniform(0, 0.3) * cut.duration, random.uniform(0.5, 0.7) * cut.duration
            cut = cut.truncate(offset=offset, duration=duration)
        elif step == "pad":
            cut = cut.pad(cut.duration + random.uniform(0.01, 0.1), direction=random.choice(["left", "right", "both"]))
        elif step == "mix":
            part = noise.truncate(offset=random.uniform(0, 0.2), duration=0.5 * min(cut.duration, 1))
            cut = cut.mix(part, offset_other_by=round(random.uniform(0, 0.4) * cut.duration, 2), snr=10)
        elif step == "speed":
            cut = cut.perturb_speed(float(random.choice([0.9, 1.1])))
        elif step == "volume":
            cut = cut.perturb_volume(random.uniform(0.5, 2))
        elif step == "reverb":
            cut = cut.reverb_rir(impulse_response)
        elif isinstance(cut, MultiCut):
            channels = sorted(random.choice(cut.channel, random.integers(1, len(cut.channel) + 1), False).tolist())
            cut = cut.with_channels(channels)
    return cut


def test_random_cuts_give_what_lhotse_loads(new_cut, tmp_path):
    random, cuts = np.random.default_rng(1), []
    for rate in (RATE, 22050):
        noise, response = new_cut(f"noise{rate}", rate=rate), new_cut(f"rir{rate}", 0.02, rate=rate).recording
        speech = [new_cut(f"{rate}_{n}", channels=n, rate=rate, speaker="a") for n in (1, 3)]
        speech += [cut.drop_supervisions() for cut in speech]
        apart = [replace(new_cut(f"{rate}_ch{n}", rate=rate).recording.sources[0], channels=[n]) for n in (0, 1)]
        speech.append(Recording(f"array{rate}", apart, rate, rate, 1.0).to_cut())
        cuts += [random_cut(random, speech[number % 5], noise, response) for number in range(60)]
    for number, cut in enumerate(cuts):
        path = tmp_path / f"cuts_{number}.jsonl"
        CutSet([cut]).to_file(path)
        (clip,), (stored,) = load_data(path), CutSet.from_file(path)
        loaded = stored.load_audio()
        assert_audio(clip.audio, loaded, cut.sampling_rate)
        assert {pickle.loads(pickle.dumps(clip.audio))} == {load_data(path)[0].audio}
        if cut.sampling_rate == RATE:
            part = replace(clip.audio, start=clip.audio.start + 0.01, end=clip.audio.start + 0.05)
            assert_audio(part, loaded[:, 160:800])
        if clip.audio.cut and clip.audio.channel is None:
            assert_audio(replace(clip.audio, channel=len(loaded) - 1), loaded[-1:], cut.sampling_rate)
    assert sum(isinstance(cut, MixedCut) for cut in cuts) > 30


def test_windows_of_a_supervision_are_clips_on_the_fast_path(new_cut, clips_of):
    windows = list(new_cut("a", 3, text="long", custom={"label": "x"}).cut_into_windows(1))
    clips = clips_of(*windows)
    assert list(clips) == [window.id for window in windows]
    for number, (clip, window) in enumerate(zip(clips.values(), windows, strict=True)):
        assert (clip.audio.start, clip.audio.end, clip.audio.cut) == (number, number + 1, None)
        assert (clip.label, clip.origin, clip.augmented, clip.text) == ("x", "a", False, None)
        assert_audio(clip.audio, window.load_audio())


def test_each_supervision_of_a_cut_is_a_clip(new_cut, clips_of):
    cut = new_cut("a", 2, channels=2)
    cut.supervisions = [SupervisionSegment("s0", "a", 0.25, 0.5, 0), SupervisionSegment("s1", "a", 1, 0.5, 1)]
    louder = cut.perturb_volume(2.0)
    joined = new_cut("b", speaker="b").append(new_cut("c", speaker="c")).pad(3)
    clips = clips_of(cut, louder, joined)
    for whole, suffix in ((cut, ""), (louder, "_vp2.0")):
        assert_audio(clips[f"s0{suffix}"].audio, whole.load_audio()[:1, 4000:12000])
        assert_audio(clips[f"s1{suffix}"].audio, whole.load_audio()[1:, 16000:24000])
    assert_audio(clips["c"].audio, joined.load_audio()[:, 16000:32000])
    assert [(clips[key].origin, clips[key].augmented) for key in "bc"] == [("b", False), ("c", False)]


def test_custom_fields_are_columns(new_cut, clips_of):
    cut = new_cut("a", speaker="Zoe\u0308", gender="f", custom={"Age": 31, "site": "near", "fold": float("nan")})
    cut.custom = {"label": "angry", "site": "far", "other": new_cut("b").recording}
    clip = clips_of(cut)["a"]
    assert (clip.label, clip.fold, clip.speaker) == ("angry", None, "Zo\u00eb")
    assert clip.columns == {"label": "angry", "age": "31", "site": "near", "gender": "f"}
    assert clips_of(cut, options=DataOptions(columns={"label": "age"}))["a"].label == "31"


def test_copies_share_their_origin_and_are_marked(new_cut, clips_of):
    cut, babble = new_cut("a", custom={"label": "x"}), new_cut("babble", custom={"label": "y"})
    copies = [
        cut.perturb_speed(0.9),
        cut.perturb_volume(2, affix_id=False),
        cut.reverb_rir(new_cut("rir", 0.02).recording),
        cut.mix(babble, snr=10),
        cut.pad(1.5, direction="left").mix(babble, snr=5, preserve_id="left"),
    ]
    clips = clips_of(*copies, cut, new_cut("meeting_sp1", speaker="s").pad(2))
    assert len(clips) == 7
    assert [key for key, clip in clips.items() if not clip.augmented] == ["a", "meeting_sp1"]
    assert clips.pop("meeting_sp1").origin == "meeting_sp1"
    assert {(clip.origin, clip.label) for clip in clips.values()} == {("a", "x")}


def test_resampling_goes_through_lhotse_only_if_it_removes_a_band(new_cut, clips_of):
    narrow = new_cut("a", speaker="s").resample(8000)
    clips = clips_of(narrow, new_cut("b", rate=48000, speaker="s").resample(RATE))
    assert_audio(clips["a"].audio, narrow.load_audio(), 8000)
    assert clips["b"].audio.cut is None


@pytest.mark.parametrize("supervised", [False, True])
def test_one_recording_id_may_name_other_audio_in_each_split(new_cut, tmp_path, supervised):
    cuts = {split: new_cut(split) for split in ("test", "train")}
    for split, cut in cuts.items():
        RecordingSet([replace(cut.recording, id="1")]).to_file(tmp_path / f"recordings_{split}.jsonl")
        if supervised:
            SupervisionSet([SupervisionSegment(split, "1", 0, 1)]).to_file(tmp_path / f"supervisions_{split}.jsonl")
    clips = load_data(tmp_path)
    assert [(clip.split, clip.origin) for clip in clips] == [("test", None), ("train", None)]
    for clip in clips:
        assert_audio(clip.audio, cuts[clip.split].load_audio())


def test_a_supervision_of_a_perturbed_recording_gives_what_lhotse_loads(new_cut, tmp_path):
    recording = new_cut("a", 2).recording.perturb_speed(1.1)
    RecordingSet([recording]).to_file(tmp_path / "recordings.json")
    SupervisionSet([SupervisionSegment("s", recording.id, 0.3, 1)]).to_file(tmp_path / "supervisions.json")
    (clip,) = load_data(tmp_path)
    assert (clip.origin, clip.augmented) == ("a", True)
    assert_audio(clip.audio, recording.load_audio(offset=0.3, duration=1))


@pytest.mark.parametrize(("shard_size", "format"), [(2, "flac"), (None, "wav"), (2, "mp3")])
def test_shar_gives_what_lhotse_loads(new_cut, tmp_path, shard_size, format):
    cut, folder = new_cut("a", speaker="s"), tmp_path / "shar" / "train"
    cuts = [cut, cut.perturb_speed(1.1), new_cut("b", channels=2).truncate(offset=0.5, preserve_id=True)]
    folder.mkdir(parents=True)
    CutSet(cuts).to_shar(folder, {"recording": format}, shard_size)
    stored = {cut.id: cut for cut in CutSet.from_shar(in_dir=folder)}
    added = folder / ("label.jsonl" if shard_size is None else "label.000000.jsonl")
    added.write_text(json.dumps({"cut_id": "a", "label": "x"}) + "\n")
    assert holds_manifests(folder)
    clips = load_data(folder)
    found = [(clip.key, clip.label, clip.origin, clip.augmented) for clip in clips]
    assert found == [("a", "x", "a", False), ("a_sp1.1", None, "a", True), ("b", None, "b", False)]
    for clip in clips:
        assert_audio(clip.audio, stored[clip.key].load_audio())
    assert load_data(folder.parent) == [replace(clip, split="train") for clip in clips]
    before, tar = audio_fingerprint(clips), next(folder.glob("*.tar"))
    tar.write_bytes(tar.read_bytes()[:2000])
    assert audio_fingerprint(clips) != before
    with pytest.raises(InputError, match="damaged"):
        load_data(folder)


def test_cuts_of_compressed_files_use_our_decoder(clips_of, tmp_path):
    (tmp_path / "a.webm").write_bytes(encode(chirp(1), "webm", "libopus"))
    recording = Recording("a", [AudioSource("file", [0], str(tmp_path / "a.webm"))], RATE, RATE, 1.0)
    (clip,) = clips_of(recording.to_cut().perturb_volume(0.5)).values()
    assert_audio(clip.audio, [0.5 * read_samples(Audio(str(tmp_path / "a.webm")))])


@pytest.fixture
def server(tmp_path):
    """Serves the test's audio on the loopback interface, and lists the paths that were asked for."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            listening.requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "wav")) as listening:
        listening.requests = []
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        yield listening
        listening.shutdown()


@pytest.mark.parametrize("place", ["cut", "track", "response", "response of a mix"])
@pytest.mark.parametrize("kind", ["command", "url", "url as a file", "pipe as a file"])
def test_commands_and_urls_need_allow_pipes_anywhere(new_cut, clips_of, server, tmp_path, monkeypatch, place, kind):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    speech, local, mark = new_cut("a"), new_cut("b", 0.1).recording, tmp_path / "ran"
    command = f"touch {shlex.quote(str(mark))}; cat {shlex.quote(local.sources[0].source)}"
    url = f"http://127.0.0.1:{server.server_port}/b.wav"
    text = {"command": command, "pipe as a file": f"pipe:{command}"}.get(kind, url)
    remote = replace(local, sources=[AudioSource(kind.split()[-1], [0], text)])
    build = {
        "cut": lambda recording: recording.to_cut(),
        "track": lambda recording: speech.mix(recording.to_cut(), snr=5),
        "response": speech.reverb_rir,
        "response of a mix": speech.pad(1.2).reverb_rir,
    }[place]
    with pytest.raises(InputError, match="--allow-pipes"):
        clips_of(build(remote))
    assert not mark.exists()
    assert not server.requests
    (clip,) = clips_of(build(remote), options=PIPES).values()
    assert_audio(clip.audio, build(local).load_audio())
    before = audio_fingerprint([clip])
    assert audio_fingerprint([clip]) == before
    write_wav(tmp_path / "wav" / "b.wav", voice(0.1))
    assert audio_fingerprint([clip]) != before
    assert_audio(clip.audio, build(local).load_audio())


def test_arrays_in_a_manifest_are_never_loaded(new_cut, tmp_path, monkeypatch):
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, lambda *_, **__: pytest.fail("unpickled"))
    array = {"storage_type": "memory_raw", "storage_path": "", "storage_key": "x", "shape": [1, 160]}
    item = new_cut("a").perturb_volume(2.0).to_dict() | {"custom": {"vector": array}}
    path = tmp_path / "cuts.jsonl"
    path.write_text(json.dumps(item))
    (clip,) = load_data(path)
    assert (len(read_samples(clip.audio)), clip.columns) == (RATE, {})
    item["recording"]["transforms"] = [{"name": "ReverbWithImpulseResponse", "kwargs": {"rir": array}}]
    path.write_text(json.dumps(item))
    with pytest.raises(InputError, match="line 1: not a valid item"):
        load_data(path)


def test_a_cut_that_cannot_be_loaded_is_one_bad_clip(new_cut, clips_of, tmp_path):
    clips = clips_of(new_cut("a", speaker="s").mix(new_cut("noise"), snr=3), new_cut("b", 3, speaker="s").pad(4))
    before = audio_fingerprint([clips["a"]])
    (tmp_path / "wav" / "noise.wav").unlink()
    assert audio_fingerprint([clips["a"]]) != before
    with pytest.raises(AudioError, match=r"noise\.wav: No such file"):
        probe(clips["a"].audio)
    for content, cause in ((b"text", r"b\.wav: damaged"), (encode(chirp(1), "wav", "pcm_s16le"), "lhotse cannot load")):
        (tmp_path / "wav" / "b.wav").write_bytes(content)
        with pytest.raises(AudioError, match=cause) as caught:
            read_samples(clips["b"].audio)
        assert "\n" not in str(caught.value)
    with pytest.raises(AudioError, match="cut_into_windows"):
        probe(clips_of(new_cut("c", speaker="s").pad(20000))["c"].audio)


def test_malformed_cuts_are_read_or_refused(new_cut, tmp_path):
    cut = new_cut("a", 0.1, speaker="s").perturb_speed(1.1).mix(new_cut("b", 0.1), snr=3).pad(0.2)
    random, path = np.random.default_rng(0), tmp_path / "cuts.jsonl"

    def places(item):
        for key in item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else []:
            yield item, key
            yield from places(item[key])

    for number in range(300):
        item = json.loads(json.dumps((cut if number % 2 else cut.tracks[1].cut).to_dict()))
        options = list(places(item))
        parent, key = options[random.integers(len(options))]
        parent[key] = [None, "x", -1, float("nan"), [], {}, 1e30][random.integers(7)]
        path.write_text(json.dumps(item))
        try:
            assert all(np.isfinite(read_samples(clip.audio)).all() for clip in load_data(path))
        except InputError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("limit", "content"),
    [("MAX_MANIFEST_BYTES", b"{}\n" * 400), ("MAX_DOCUMENT_BYTES", b" " * 2000), ("MAX_CLIPS", b"\n" * 2000)],
    ids=["size", "line", "lines"],
)
def test_limits_apply_to_what_a_manifest_unpacks_to(tmp_path, monkeypatch, limit, content):
    monkeypatch.setattr(manifest_files, limit, 1000)
    (tmp_path / "cuts.jsonl.gz").write_bytes(gzip.compress(b"\n" + content))
    with pytest.raises(InputError, match="limit"):
        load_data(tmp_path)


def test_manifests_are_told_from_other_json_lines_by_content(new_cut, tmp_path):
    CutSet([new_cut("a")]).to_file(tmp_path / "train.jsonl.gz")
    (tmp_path / "my_recordings.jsonl").write_text('{"audio_filepath": "a.wav"}\n')
    assert [holds_manifests(tmp_path / name) for name in ("train.jsonl.gz", "my_recordings.jsonl")] == [True, False]


@pytest.mark.parametrize("format", ["lhotse", "kaldi"])
def test_prepared_clips_keep_their_audio_origin_and_columns(cli, new_cut, clips_of, tmp_path, format):
    cut = new_cut("a", speaker="s", gender="f", custom={"label": "x", "age": 31, "origin": "Graz"})
    clips = list(clips_of(cut, cut.perturb_speed(0.9), cut.mix(new_cut("noise"), snr=10)).values())
    home = tmp_path / "out"
    cli("prepare", "lhotse", "--format", format, tmp_path / "cuts.jsonl.gz", home)
    for before, after in zip(clips, load_data(home), strict=True):
        assert replace(after, audio=before.audio) == before
        assert after.columns.items() >= before.columns.items()
        np.testing.assert_allclose(read_samples(after.audio), read_samples(before.audio), atol=2e-5)
    assert len(list((home / "audio").iterdir())) == 2
