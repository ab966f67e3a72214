"""Recipes from their first stage to their last, with small networks."""

import os
import re
import shutil
import signal
import subprocess
import time

import miniatures
import numpy as np
import pytest
from support import ROOT, read_json, read_rows, voice, write_table, write_wav

import pyparaling
from pyparaling import read_ark
from pyparaling.io.ark import ArkWriter
from pyparaling.nnet.stored import open_network

SMALL = {
    "hybrid.conf": "--width=48\n--layers=2\n--epochs=2\n--batch-size=256\n",
    "xvector.conf": "--width=8\n--epochs=2\n",
    "align.conf": "--states=150\n--gaussians=400\n",
    **dict.fromkeys(["aibo.conf", "urtic.conf", "eat.conf"], "--no-audit\n"),
    **dict.fromkeys(["score.conf", "study.conf"], "--no-audit\n--folds=2\n"),
    "fit.conf": "--no-controls\n--no-augment\n",
    "embed.conf": "--pool=mean\n",
    "synthesize.conf": "--sentences=8\n",
}


def configure(path, lines):
    """Each line takes the place of any earlier one with the same option."""
    lines = [*(path.read_text().splitlines() if path.exists() else ()), *lines.splitlines()]
    path.write_text("".join({re.split("[= ]", line)[0]: f"{line}\n" for line in lines}.values()))


def recipe(name, work, **changes):
    """The recipe's command, with its own settings overridden by small ones."""
    conf = shutil.copytree(ROOT / "egs" / name / "conf", work / "conf")
    for file, lines in ({} if name == "ami" else SMALL).items():  # its fit.conf is for the summariser
        configure(conf / file, lines + changes.get(file.removesuffix(".conf"), ""))
    return [ROOT / "egs" / name / "run.sh", "--work", work, "--conf", conf]


def kill_once(command, pattern, work):
    """Kill the recipe as soon as it has begun a file that matches."""
    with subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not _appeared(work, pattern):
            time.sleep(0.005)
        assert run.returncode is None, f"it ended before {pattern} appeared"
        os.killpg(run.pid, signal.SIGKILL)


def _appeared(work, pattern):
    try:
        return any(work.glob(pattern))
    except FileNotFoundError:
        return False


@pytest.mark.slow
def test_the_demo_and_the_same_results_after_a_kill(script, tmp_path):
    command = [*recipe("demo", tmp_path / "a demo", xvector="--epochs=6\n", fit="--no-audit\n--folds=2\n"), "--nj", "2"]
    said, exp = script(*command).out, tmp_path / "a demo/exp"
    assert "Synthetic data: hybrid scores a UAR" in said
    assert read_json(exp / "study/results.json")["baseline"]["systems"] == ["xvector_mfcc", "xvector_mfcc_aug"]
    assert "Synthetic data" in (exp / "study/report.html").read_text()
    assert "Synthetic data" in (exp / "classifier/report.html").read_text()
    labelled = read_rows(said[said.rindex("id,file,") :])
    assert len(labelled) == 8
    assert sum(row["label"] == row["true_label"] for row in labelled) >= 7  # chance is 2
    for stage, out, begun, result in (
        ("2", exp / "tri", "trained", "phones.ctm"),
        ("6", exp / "xvector/mfcc", "checkpoint.pt", "model.safetensors"),
    ):
        unbroken, again = (out / result).read_bytes(), [*command, "--stage", stage, "--stop-stage", stage]
        shutil.rmtree(out)
        kill_once(again, f".{out.name}.partial/*/{begun}", out.parent)
        assert not out.exists()
        said = script(*again).err
        assert (out / result).read_bytes() == unbroken, out
    assert "resuming after round" in said


@pytest.mark.slow
def test_every_stage_on_real_speech(script, real_data, emodb, tmp_path):
    (tmp_path / "emodb").mkdir()
    for path in emodb[::3]:
        (tmp_path / "emodb" / path.name).symlink_to(path)
    held_out = sorted(path.name for path in (real_data / "LibriSpeech" / "dev-clean").iterdir())[:2]
    changes = {"align": f"--held-out={','.join(held_out)}\n", "hybrid": "--width=128\n", "score": "--folds=3\n"}
    changes["embed"] = "--pool=mean,std\n"
    command = recipe("emodb", tmp_path, **changes)
    command += ["--librispeech", real_data / "LibriSpeech", "--emodb", tmp_path / "emodb"]
    script(*command)
    for model in ("gmm", "hybrid"):
        assert read_json(tmp_path / "exp/decode" / model / "decoding.json")["phone_error_rate"] < 65
    for result in ("recommended", "study"):
        assert read_json(tmp_path / "exp/emodb" / result / "results.json")["uar"] > 35  # chance is 14


@pytest.mark.slow
def test_the_robust_recipe_and_then_the_benchmark_of_its_network(script, real_data, emodb, tmp_path):
    for number, path in enumerate(emodb[::5]):
        (link := tmp_path / "emodb" / path.name).parent.mkdir(exist_ok=True)
        link.symlink_to(path)
        write_wav(tmp_path / "cremad" / f"{1040 + number % 8}_IEO_ANG_XX.wav")
    command = recipe("robust", tmp_path / "r")
    for file in (tmp_path / "r/conf").glob("*_*.conf"):
        configure(file, "--hours=0.02")
    (tmp_path / "r/conf/teacher.conf").write_text("--teacher=compact-v1\n--layer=4,8\n")
    (tmp_path / "r/conf/robust.conf").write_text("--layers=2\n--width=32\n--epochs=2\n--batch-size=8\n")
    script(*command, "--speech", real_data / "LibriSpeech/dev-clean", "--cremad", tmp_path / "cremad")
    assert len(read_json(tmp_path / "r/exp/robust/model.json")["training"]["lessons"]) == 4
    said = script(*recipe("benchmark", tmp_path), "--models", tmp_path / "r/exp/robust", "--emodb", tmp_path / "emodb")
    assert "No --ravdess: that corpus is left out" in said.out
    assert float(read_rows(tmp_path / "exp/benchmark/scores.csv")[0]["score"]) > 25  # chance is 14


@pytest.mark.slow
def test_the_paper_on_miniature_corpora_and_again_after_changes(script, tmp_path):
    corpora = {name: getattr(miniatures, name)(tmp_path / name) for name in ("bea", "aibo", "urtic", "eat")}
    command = recipe("paper", tmp_path, aibo="--repeats=2\n", urtic="--repeats=1\n")
    said = script(*command, *(f"--{name}={path}" for name, path in corpora.items())).err
    assert "tags that --tags does not list are aligned as noise: [cough]" in said
    assert " BREATH\n" in (tmp_path / "exp/tri/phones.ctm").read_text("utf-8")
    results = {name: read_json(tmp_path / "exp" / name / "study/results.json") for name in ("aibo", "urtic", "eat")}
    assert all(len(own["baseline"]["systems"]) == 6 for own in results.values())
    assert results["aibo"]["settings"]["balance"] == "downsample"
    assert results["eat"]["scaling_speakers"] == "clustered"
    assert "no test labels" in results["urtic"]["protocol"]
    assert len(read_rows(tmp_path / "exp/urtic/study/submission.csv")) == 12

    configure(tmp_path / "conf/hybrid.conf", "--epochs 0.5")
    said = script(*command, "--bea", corpora["bea"], "--stage", 2, "--stop-stage", 4).err
    assert re.findall(r"exp/(\S+) is up to date", said) == ["tri", "feats", "decode/gmm"]

    (tmp_path / "kaldi/aibo").mkdir(parents=True)
    with ArkWriter(tmp_path / "kaldi/aibo/xvector.ark") as ark:
        for key, vector in read_ark(tmp_path / "exp/aibo/vectors/xvector_mfcc").items():
            ark.write(key, np.asarray(vector))
    others = ["--alignments", tmp_path / "exp/tri/phones.ctm", "--kaldi-xvectors", tmp_path / "kaldi"]
    said = script(*command, "--urtic=", "--eat=", *others).out
    assert "No --urtic: that corpus is left out" in said
    assert len(read_json(tmp_path / "exp/aibo/study/results.json")["baseline"]["systems"]) == 1


@pytest.mark.slow
def test_the_clinical_recipe_on_a_miniature_corpus(script, tmp_path):
    script(*recipe("voiced", tmp_path), "--voiced", miniatures.voiced(tmp_path / "voiced"), "--opensmile")
    results = read_json(tmp_path / "exp/classifier/results.json")
    assert results["speaker_level"]["auc"] > 0.7
    assert [group["column"] for group in results["subgroups"]] == ["sex"] * 2 + ["age"] * 3
    assert read_json(tmp_path / "exp/compare/results.json")["baseline"]["systems"] == ["opensmile:eGeMAPSv02"]


@pytest.mark.slow
def test_the_template_trains_on_the_users_own_german(script, emodb, real_data, tmp_path):
    texts = dict(line.split("\t") for line in (real_data / "emodb/sentences.tsv").read_text("utf-8").splitlines())
    rows = [{"file": p, "speaker": p.name[:2], "mood": p.name[5], "text": texts[p.name[2:5]]} for p in emodb[::6]]
    table = write_table(tmp_path / "my table.csv", rows)
    command = recipe("template", tmp_path)
    script(*command, "--table", table, "--label-column=mood", "--asr-data", table, "--language=de", "--xvectors")
    fitted, studied = (read_json(tmp_path / "exp" / name / "results.json") for name in ("classifier", "study"))
    assert fitted["system"] == studied["system"] == "hybrid" and (tmp_path / "exp/decode/hybrid").is_dir()
    assert (
        studied["baseline"]["systems"] == studied["fair_baseline"]["systems"] == ["xvector_fbank", "xvector_fbank_aug"]
    )
    assert [own["name"] for own in studied["systems"] if own["role"] == "control"][-1] == "untrained_xvector"
    phones = {line.split()[4] for line in (tmp_path / "exp/tri/phones.ctm").read_text("utf-8").splitlines()}
    assert {"ç", "x"} <= phones  # English has neither
    trained, deployed = (open_network(str(tmp_path / "exp" / name)) for name in ("hybrid", "classifier/extractor"))
    assert deployed.fingerprint() == trained.fingerprint()
    assert read_json(tmp_path / "exp/classifier/results.json")["uar"] > 35  # chance is 14


@pytest.mark.slow
def test_the_ami_recipe_with_audio_for_some_meetings(script, real_data, tmp_path):
    shutil.unpack_archive(real_data / "ami_annotations.tar.xz", tmp_path / "ami")
    for summary in list((tmp_path / "ami").rglob("*.extsumm.xml")):
        if not summary.name.startswith(("ES2002a", "ES2003a", "ES2004a")):
            summary.unlink()
    write_wav(tmp_path / "audio/ES2004a.Mix-Headset.wav", np.tile(voice(1), 1100))
    sources = ["--annotations", tmp_path / "ami", "--audio", tmp_path / "audio"]
    said = script(*recipe("ami", tmp_path), *sources, "--bins", 4, "--budgets", 0.1).out
    assert said.count("lead of summary over the longest") == 5
    assert (tmp_path / "exp/test/hybrid/0.1/ES2004a.summary.wav").is_file()


@pytest.mark.slow
def test_the_ready_recipe_on_miniature_corpora(script, emodb, tmp_path):
    """Every corpus is made of EmoDB's clips, so this shows only that the recipe runs and its classifiers work."""
    names, resd, voices = {"W": "anger", "F": "happiness", "N": "neutral", "T": "sadness"}, [], []

    def link(name, path):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(path)

    for number, path in enumerate([path for path in emodb if path.name[5] in names][::2]):
        speaker, emotion = path.name[:2], names[path.name[5]]
        if number % 5 == 0:
            link(f"cremad/10{speaker}_{chr(65 + number // 5 % 26)}AA_{emotion[:3].upper()}_XX.wav", path)
        elif number % 5 == 1:
            link(f"emodb/{path.name}", path)
        elif number % 5 == 2:
            link(f"resd/{path.name}", path)
            resd.append({"name": path.stem, "emotion": emotion})
        else:
            link(f"unseen/{emotion}/{path.name}", path)
    for path in [path for path in emodb if path.name[5] in names][1::2]:
        if path.name[5] == "N":  # as ordinary speech
            link(f"voices/de/clips/{path.name}", path)
            sex = "male" if path.name[:2] in ("03", "10", "11", "12", "15") else "female"
            voices.append({"client_id": path.stem, "path": path.name, "gender": sex})
    write_table(tmp_path / "resd/train.csv", resd)
    write_table(tmp_path / "voices/de/validated.tsv", voices, delimiter="\t")
    folders = {"cremad": "cremad", "emodb": "emodb", "resd": "resd", "common-voice": "voices"}
    script(
        *recipe("ready", tmp_path), "--large=false", *(f"--{name}={tmp_path / own}" for name, own in folders.items())
    )
    rows = pyparaling.load_classifier(tmp_path / "exp/ready").predict_table(tmp_path / "unseen/anger")
    assert np.mean([row["emotion"] == "angry" and row["arousal"] > 0.5 and bool(row["sex"]) for row in rows]) > 0.4


def few_speakers(real_data, folder):
    """A LibriSpeech with few speakers, where dev-clean stands in for test-clean."""
    for part, source in (("train-clean-5", "train-clean-5"), ("test-clean", "dev-clean")):
        for speaker in sorted((real_data / "LibriSpeech" / source).iterdir())[:8]:
            shutil.copytree(speaker, folder / part / speaker.name, copy_function=os.symlink)
    return ["--librispeech", folder, "--parts", "train-clean-5"]


@pytest.mark.slow
def test_the_recipe_of_the_shipped_x_vectors(script, real_data, tmp_path):
    script(*recipe("speakers", tmp_path), *few_speakers(real_data, tmp_path / "speech"))
    record = read_json(tmp_path / "exp/xvector/model.json")
    assert record["speakers"] == 8 and record["verification"]["speakers"] == 5


@pytest.mark.slow
def test_hybrids_and_x_vectors_train_on_the_same_clips(script, real_data, emodb, tmp_path):
    (tmp_path / "emodb").mkdir()
    for path in emodb[::9]:
        (tmp_path / "emodb" / path.name).symlink_to(path)
    speech = few_speakers(real_data, tmp_path / "speech")
    held_out = f"--held-out={min((tmp_path / 'speech/train-clean-5').iterdir()).name}\n"
    command = recipe("xvector", tmp_path, align=held_out, xvector=held_out)
    said = script(*command, *speech, "--emodb", tmp_path / "emodb").out
    ours, theirs = (read_json(tmp_path / "exp/all" / name / "model.json") for name in ("hybrid", "xvector/fbank"))
    assert ours["training"]["clips"] == theirs["training"]["clips"]
    assert ours["training"]["hours"] == pytest.approx(theirs["training"]["hours"], rel=0.01)
    shipped = read_json(tmp_path / "exp/emodb/study_shipped/results.json")
    assert shipped["baseline"]["systems"] == ["xvector-v1"]
    assert f"| emodb | shipped | {shipped['score']:.1f} (" in said
