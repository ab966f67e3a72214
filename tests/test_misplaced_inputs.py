"""DATA and options that are nearly right are read as they are meant, or refused for the true cause."""

import struct

import numpy as np
import pytest
import soundfile
from support import ROOT, shell, voice, write_table, write_wav

from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import Audio
from pyparaling.data.loading import load_data
from pyparaling.runtime.errors import InputError
from pyparaling.settings.common import DataOptions


def write_kaldi(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, lines in files.items():
        (folder / name.replace("wav_scp", "wav.scp")).write_text("".join(f"{line}\n" for line in lines))
    return folder


def test_labels_in_a_row_for_each_person_are_named(refused, tmp_path):
    rows = [{"speaker": "a", "label": "case", "file": ""}, {"speaker": "a", "label": "", "file": "a.wav"}]
    table = write_table(tmp_path / "t.csv", rows)
    assert "only rows without a file have a label" in refused("fit", "--skip-bad", table, tmp_path / "out")


@pytest.mark.parametrize("file", ["utt2label", "utt2split", "spk2label"])
def test_kaldi_keys_that_match_nothing_are_named(tmp_path, caplog, file):
    data = write_kaldi(tmp_path, wav_scp=["a a.wav", "b b.wav"], utt2spk=["a a", "b b"], **{file: ["a.wav x"]})
    with pytest.raises(InputError, match=f"{file}: has the keys a.wav, but not a, b"):
        load_data(data)
    load_data(write_kaldi(data, **{file: ["a x", "b.wav x"]}))
    assert "has the keys b.wav, but not b" in caplog.text
    caplog.clear()
    load_data(write_kaldi(data, **{file: ["a x", "b x", "of_the_whole_corpus x"]}))
    assert not caplog.text


@pytest.mark.parametrize("file", ["wav.scp", "utt2spk", "text"])
def test_a_file_of_a_kaldi_directory_names_its_folder(refused, tmp_path, file):
    write_kaldi(tmp_path, wav_scp=["a a.wav"], utt2spk=["a s"], text=["a file"])
    assert refused("predict", "sex-v1", tmp_path / file).endswith(f"give its folder, {tmp_path}")


@pytest.mark.parametrize("sides", ["AB", "12", "01"])
@pytest.mark.parametrize("segments", [{}, {"segments": ["a a 0 0.5", "b b 0 0.5"]}])
def test_each_side_of_a_kaldi_call_is_its_channel(tmp_path, sides, segments):
    call = np.stack([voice(), voice(hertz=250)], 1)
    path, lines = write_wav(tmp_path / "call.wav", call), [f"a call {sides[0]}", f"b call {sides[1]}"]
    write_kaldi(tmp_path, wav_scp=[f"a {path}", f"b {path}"], reco2file_and_channel=lines, **segments)
    np.testing.assert_allclose([read_samples(clip.audio) for clip in load_data(tmp_path)], call.T, atol=1e-4)


def test_paths_of_another_computer_are_found_by_their_ends(tmp_path, caplog):
    def found(root, *names):
        table = write_table(tmp_path / "t.csv", [{"file": name, "id": n} for n, name in enumerate(names)])
        clips = load_data(table, DataOptions(audio_root=root and tmp_path / root))
        return [clip.audio.source.removeprefix(f"{tmp_path}/") for clip in clips]

    for name in ("a/1.wav", "b/1.wav", "b/2.wav"):
        write_wav(tmp_path / "audio" / name)
    assert found("audio", r"D:\study\b\1.wav", "/home/x/a/1.wav") == ["audio/b/1.wav", "audio/a/1.wav"]
    assert found("audio/b", r"D:\study\2.wav") == ["audio/b/2.wav"]
    with pytest.raises(InputError, match="would both be"):
        found("audio/b", r"D:\study\a\1.wav", r"D:\study\b\1.wav")
    assert found("audio", "/home/x/c/2.wav") == ["/home/x/c/2.wav"]  # another person's clip may have that name
    assert f"files of its names are in {tmp_path}/audio/b/" in caplog.text


@pytest.mark.parametrize(
    "command",
    [
        "predict --rttm a --rttm b sex-v1 x.wav",
        "fit --by sex t.csv --by=age out",
        "fit --map a=b --map c=d t.csv out",
        "train hybrid --seed 1 --seed 2 a b c",
    ],
)
def test_an_option_that_is_given_twice_is_refused(refused, command):
    assert "but takes one value" in refused(*command.split())


def test_a_configuration_file_overrules_its_script_but_not_itself(script, tones, tmp_path):
    (tmp_path / "a.conf").write_text("--model=fbank\n")
    (tmp_path / "b.conf").write_text("--model=fbank\n--model=hybrid-v1\n")
    run = f"source {ROOT}/utils/options.sh; configured a.conf configured $0 pyparaling embed --model none {tones} out"
    script("bash", "-c", run, "a.conf", cwd=tmp_path)
    assert "but takes one value" in script("bash", "-c", run, "b.conf", cwd=tmp_path, status=1).err
    assert "given twice" in shell(ROOT / "steps/study.sh", "--baseline=a", "--baseline=b", status=1).err


@pytest.mark.parametrize(("format", "chunk", "order"), [("WAV", b"data", "<I"), ("AIFF", b"SSND", ">I")])
def test_a_whole_file_that_states_too_many_samples_is_read(tmp_path, format, chunk, order):
    path = write_wav(tmp_path / "a", format=format)
    expected, data = soundfile.read(path, dtype="float32")[0], bytearray(path.read_bytes())
    struct.pack_into(order, data, data.index(chunk) + 4, 4 * len(expected))
    path.write_bytes(data)
    np.testing.assert_array_equal(read_samples(Audio(str(path))), expected)
    path.write_bytes(data[:-1000])
    with pytest.raises(InputError, match="truncated"):
        read_samples(Audio(str(path)))
