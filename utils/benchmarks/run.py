"""The benchmark's cases. Each measurement is a process of its own, and this one stays small, so peaks are theirs."""

import csv
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import click

HERE = Path(__file__).resolve().parent
HELD_OUT = "84,1988,3000,5895"


@dataclass
class Run:
    seconds: float
    megabytes: float
    out: str

    @property
    def said(self):
        return json.loads(self.out.splitlines()[-1])


def run(*command):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        out.seek(0), errors.seek(0)
        if status:
            raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{errors.read()[-2000:]}")
        return Run(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), out.read())


def ours(*arguments):
    return run(sys.executable, "-m", "pyparaling", *arguments)


def worker(script, *arguments):
    return run(sys.executable, HERE / f"{script}.py", *arguments)


def row(name, figure, ratio="", measured=None):
    click.echo(f"| {name} | {figure} | {ratio} | {f'{measured.megabytes:.0f}' if measured else ''} |")


def rounds_asked():
    return click.get_current_context().params["rounds"]


def installed(module):
    if not (found := importlib.util.find_spec(module)):
        row(module, "not installed")
    return found


def start_up(work, emodb, librispeech):
    """Whole processes, which take turns. Each keeps its best time."""
    ours("fit", "--model", "compact-v2", "--no-augment", "--no-audit", "--no-controls", emodb, work / "classifier")
    clip = next(csv.DictReader(emodb.read_text("utf-8").splitlines()))["file"]
    commands = {
        "`import torch`": ["-c", "import torch"],
        "`--help`": ["-m", "pyparaling", "--help"],
        "`predict` on one clip, compact-v2": ["-m", "pyparaling", "predict", work / "classifier", clip],
    }
    rounds = [{name: run(sys.executable, *command) for name, command in commands.items()} for _ in range(5)]
    best = {name: min((turn[name] for turn in rounds), key=lambda measured: measured.seconds) for name in commands}
    for name, own in best.items():
        row(name, f"{own.seconds:.2f} s", f"{own.seconds / best['`import torch`'].seconds:.2f} × the first row", own)


def beside_the_other(work, title, *arguments, rounds=None):
    """A whole process, in turns with the same command of the checkout that --beside names. OUT is `work`/ours."""
    python, other = [sys.executable, "-P", "-m", "pyparaling"], click.get_current_context().params["beside"]
    variants = {"ours": python} | ({"other": ["env", f"PYTHONPATH={other}", *python]} if other else {})
    turns = [
        {name: run(*command, *arguments, "--force", work / name) for name, command in variants.items()}
        for _ in range(rounds or rounds_asked())
    ]
    best = {name: min((turn[name] for turn in turns), key=lambda measured: measured.seconds) for name in variants}
    for name, own in best.items():
        figure, results = f"{own.seconds:.1f} s", work / name / "results.json"
        figure += f", UAR {json.loads(results.read_text())['uar']:.1f}" if results.exists() else ""
        ratio = f"ours takes {best['ours'].seconds / own.seconds:.2f} of this" * (name == "other")
        row(title + " of --beside" * (name == "other"), figure, ratio, own)


def paper(work, emodb, librispeech):
    """The paper's experiment."""
    for name in ("embed", "study"):
        (work / name).mkdir()
    blocks = "--model", "hybrid-v1", "--layers", "all", "--pool", "all"
    beside_the_other(work / "embed", "`embed` of hybrid-v1's 25 blocks", "embed", *blocks, emodb)
    beside_the_other(work / "study", "`study` of those", "study", emodb, work / "embed" / "ours")


def fitting(work, emodb, librispeech):
    beside_the_other(work, "`embed` of EmoDB", "embed", emodb)
    for name in ("ours", "other"):
        shutil.rmtree(work / name, ignore_errors=True)
    beside_the_other(work, "`fit` on EmoDB", "fit", emodb)


def fusion(work, emodb, librispeech):
    """Also without start-up, which the members' several processes would pay more often than the fusion's one."""
    models = [word for name in ("compact-v2", "compact-v3", "compact-v1", "hybrid-v1") for word in ("--model", name)]
    ours("fit", *models, "--folds", 3, "--no-augment", "--no-audit", "--no-controls", emodb, work / "fusion")
    members = [own["extractor"]["name"] for own in json.loads((work / "fusion/classifier.json").read_text())["members"]]
    clip = next(csv.DictReader(emodb.read_text("utf-8").splitlines()))["file"]

    def seconds(data):
        embedding = [ours("embed", "--force", "--model", name, data, work / "vectors").seconds for name in members]
        return ours("predict", work / "fusion", data).seconds, sum(embedding)

    turns = [(*seconds(emodb), *seconds(clip)) for _ in range(rounds_asked())]
    fused, apart, fused_start, apart_start = map(min, zip(*turns, strict=True))
    title = f"`predict` with the fusion of {', '.join(members)}"
    row(title, f"{fused:.1f} s", f"{fused / apart:.2f} × `embed` with each")
    row(
        "the same without start-up",
        f"{fused - fused_start:.1f} s",
        f"{(fused - fused_start) / (apart - apart_start):.2f}",
    )


def segments(work, emodb, librispeech):
    worker("inputs", "long", emodb, work)
    worker("inputs", "hour", emodb, work)
    for name, seconds in (("1h.wav", 3600), ("3h.wav", 3 * 3600)):
        measured = ours("predict", "--segments", "emotion-v1", work / name)
        row(f"`predict --segments` on {name}", f"{seconds / measured.seconds:.0f}×", "", measured)


def targets(work, emodb, librispeech):
    """Whole processes, which take turns."""
    names = "emotion-v1", "emotion-v1,arousal-v1,sex-v1"
    rounds = [[ours("predict", name, emodb) for name in names] for _ in range(rounds_asked())]
    best = [min(runs, key=lambda measured: measured.seconds) for runs in zip(*rounds, strict=True)]
    for name, own in zip(names, best, strict=True):
        row(
            f"`predict {name}` on EmoDB",
            f"{own.seconds:.1f} s",
            f"{own.seconds / best[0].seconds:.2f} × one target",
            own,
        )


def whole_process(emodb, precision):
    with tempfile.TemporaryDirectory() as work:
        choice = "--model", "hybrid-v1", "--precision", precision, "--layers", "all", "--pool", "all"
        return ours("embed", *choice, emodb, Path(work) / "all")


def extraction(work, emodb, librispeech):
    """Everything takes turns, and keeps its best round: on a shared machine, speed drifts from minute to minute."""
    rounds, wholes, limits = defaultdict(list), defaultdict(list), defaultdict(float)
    peers = ["plain"] + ["opensmile"] * bool(installed("opensmile"))
    for _ in range(rounds_asked()):
        for precision, rate in worker("steady", "limits").said.items():
            limits[precision] = max(limits[precision], rate)
            for blocks in ("all", "recommended"):
                rounds[precision, blocks].append(worker("steady", "ours", emodb, precision, blocks))
            wholes[precision].append(whole_process(emodb, precision))
        for peer in peers:
            rounds[peer].append(worker("steady", peer, emodb))
    best = {name: max(runs, key=lambda measured: measured.said) for name, runs in rounds.items()}

    for precision, rate in limits.items():
        row(f"matrix products, {precision}", f"{rate:.0f} GFLOP/s")
    plain, plain_seconds = best["plain"], min(measured.seconds for measured in rounds["plain"])
    row("the plain loop, 25 blocks", f"{plain.said:.0f}×", "", plain)
    row("the same as a whole process", f"{plain_seconds:.1f} s")
    for precision in limits:
        every, whole = best[precision, "all"], min(wholes[precision], key=lambda measured: measured.seconds)
        ratio = f"{every.said / plain.said:.1f} × the plain loop"
        row(f"ours, 25 blocks, {precision}", f"{every.said:.0f}×", ratio, every)
        ratio = f"{plain_seconds / whole.seconds:.1f} × the plain loop"
        row("the same as a whole process", f"{whole.seconds:.1f} s", ratio, whole)
    if smile := best.get("opensmile"):
        row("openSMILE ComParE, all cores", f"{smile.said:.0f}×", "", smile)
    for precision in limits:
        own = best[precision, "recommended"]
        # GFLOP for a second of audio: the folded first layer, which int8 leaves in float32, and three more.
        first, rest = 200 * 943 * 1024 / 1e9, 3 * 200 * 1024**2 / 1e9
        least = first / limits[precision.replace("int8", "float32")] + rest / limits[precision]
        ratio = f"{own.said * least:.0%} of its limit" + (f", {own.said / smile.said:.1f} × openSMILE" if smile else "")
        row(f"ours, recommended set, {precision}", f"{own.said:.0f}×", ratio, own)


def best_of_turns(systems):
    rounds = [
        {name: worker("steady", *arguments) for name, arguments in systems.items()} for _ in range(rounds_asked())
    ]
    return {name: max((turn[name] for turn in rounds), key=lambda measured: measured.said) for name in systems}


def beside_the_first(systems):
    best = best_of_turns(systems)
    peer = next(iter(best))
    for name, own in best.items():
        row(name, f"{own.said:.1f}×", f"{own.said / best[peer].said:.1f} × {peer}" * (name != peer), own)
    return best


def compact(work, emodb, librispeech):
    systems = {"openSMILE ComParE": ["opensmile", emodb]} if installed("opensmile") else {}
    for model in ("compact-v1", "compact-v2"):
        systems |= {f"{model}, {precision}": ["compact", emodb, model, precision] for precision in ("float32", "int8")}
    systems |= {"compact-v1, bfloat16": ["compact", emodb, "compact-v1", "bfloat16"]}
    best = beside_the_first(systems | {"compact-v3, int8": ["compact", emodb, "compact-v3", "int8"]})
    limits, (front_end, layers) = worker("steady", "limits").said, worker("steady", "arithmetic").said
    for precision in ("float32", "int8"):
        limit = 1 / (front_end / limits["float32"] + layers / limits[precision])
        ratio = f"{best[f'compact-v2, {precision}'].said / limit:.0%} reached, at {limits[precision]:.0f} GFLOP/s"
        row(f"the limit of compact-v2, {precision}", f"{limit:.0f}×", ratio)


def wav2vec2(work, emodb, librispeech):
    if installed("transformers"):
        worker("steady", "save", "wav2vec2", work / "model")
        systems = {"wav2vec2 base in its library, float32": ["wav2vec2_library", emodb]}
        for layer, precision in ((12, "float32"), (4, "float32"), (4, "bfloat16")):
            systems[f"ours, --layers {layer}, {precision}"] = ["large", emodb, work / "model", precision, layer]
        beside_the_first(systems)


def w2v_bert(work, emodb, librispeech):
    """This one downloads its model."""
    if installed("transformers"):
        model, systems = "hf:facebook/w2v-bert-2.0", {}
        for precision in ("float32", "bfloat16"):
            systems[f"w2v-BERT, layer 6, {precision}"] = ["large", emodb, model, precision, 6]
        beside_the_first(systems)


def whisper(work, emodb, librispeech):
    if installed("transformers"):
        worker("steady", "save", "whisper", work / "model")
        prefixes = ("hf:", "whisper:")
        beside_the_first({f"{p}, layer 4": ["large", emodb, f"{p}{work / 'model'}", "bfloat16", 4] for p in prefixes})


def short_clips(work, emodb, librispeech):
    worker("inputs", "short", emodb, work)
    for jobs in (1, 2):
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:jobs]))
        command = "-m", "pyparaling", "embed", "--model", "compact-v2", work / "short", work / "vectors"
        own = run("taskset", "--cpu-list", cores, sys.executable, *command)
        shutil.rmtree(work / "vectors")
        if jobs == 1:
            alone = own
        ratio = f"{alone.seconds / own.seconds:.2f} × as fast as on one" * (jobs > 1)
        row(f"`embed` of 20,000 files of 0.3 s on {jobs} core(s), compact-v2", f"{own.seconds:.0f} s", ratio, own)


def pipelines(work, emodb, librispeech):
    """Loading alone, beside training alone. The targets are random, and have the sizes of the recipes' own."""
    ours("features", emodb, work / "features")
    worker("inputs", "states", work)
    kinds = {
        "hybrid": ["hybrid", "--epochs", 12, "--features", work / "features", emodb, work / "states.scp"],
        "x-vector": ["xvector", "--epochs", 60, emodb],
    }
    kinds["hybrid with --perturb"] = [*kinds["hybrid"], "--perturb"]
    if installed("transformers"):
        worker("steady", "save", "whisper", work / "model")
        teacher = f"whisper:{work / 'model'}"
        ours("teach", "--teacher", teacher, "--plain", "--hours", 0.3, "--layer", "1,2", emodb, work / "lessons")
        kinds["compact"] = ["compact", "--epochs", 60, work / "lessons"]
    for number, (name, arguments) in enumerate(kinds.items()):
        loaded, trained = worker("steady", "pipeline", *arguments, work / f"out{number}").said
        row(f"input pipeline, {name}", f"{loaded:.0f} batches/s", f"{loaded / trained:.0f} × {trained:.1f} trained on")


def growth(work, emodb, librispeech):
    worker("inputs", "long", emodb, work)
    for name, small, large in (
        ("one recording of 3 h", "18m.wav", "3h.wav"),
        ("100,000 clips of 0.3 s", "10k.csv", "100k.csv"),
    ):
        tenth, whole = (
            ours("embed", "--model", "compact-v2", work / source, work / source.split(".")[0])
            for source in (small, large)
        )
        row(
            f"`embed`, {name}",
            f"{whole.seconds:.0f} s",
            f"{whole.seconds / tenth.seconds:.1f} × the time of a tenth",
            whole,
        )


def summary(work, emodb, librispeech):
    worker("inputs", "hour", emodb, work)
    ours("summarize", "fit", "--bins", 1, work / "sentences.csv", work / "prosodic")
    for name, model in (("the default model", "default"), ("a model with prosody", work / "prosodic")):
        measured = ours("summarize", "run", "--budget", 0.2, model, work / "1h.wav", work / "summary")
        row(f"an hour of plain audio to a summary, {name}", f"{measured.seconds:.0f} s", "", measured)


def study(work, emodb, librispeech):
    worker("inputs", "urtic", work)
    arguments = "study", "--balance", "downsample", work / "urtic.csv", work / "vectors"
    beside_the_other(work, "`study` of synthetic vectors at URTIC's size", *arguments, rounds=1)


def training(work, emodb, librispeech):
    if not librispeech:
        return row("alignment and training", "needs --librispeech")
    ours("prepare", "librispeech", "--splits", "train-clean-5,dev-clean", librispeech, work / "asr")
    aligned, ratio = ours("align", "--known-words-only", "--held-out", HELD_OUT, work / "asr", work / "tri"), ""
    if shutil.which("gmm-init-mono"):
        worker("kaldi_inputs", work / "asr", work / "tri", work / "kaldi", HELD_OUT)
        kaldi = run("bash", HERE / "kaldi_gmm.sh", work / "kaldi")
        row("Kaldi: MFCCs, monophones, triphones, alignment", f"{kaldi.seconds:.0f} s", "", kaldi)
        ratio = f"{aligned.seconds / kaldi.seconds:.2f} × Kaldi's time"
    row("`align`, training included", f"{aligned.seconds:.0f} s", ratio, aligned)
    plain = worker("steady", "training").said
    row("plain training from memory", f"{plain:.0f} frames/s")
    trained = ours("train", "hybrid", "--perturb", "--epochs", 0.3, work / "asr", work / "tri", work / "hybrid")
    facts = json.loads((work / "hybrid" / "model.json").read_text())["training"]
    rate = facts["steps"] * facts["batch_size"] / facts["seconds"]
    row("`train hybrid` from disk", f"{rate:.0f} frames/s", f"{rate / plain:.2f} × plain training", trained)


CASES = {
    case.__name__.replace("_", "-"): case
    for case in (
        *(extraction, compact, wav2vec2, w2v_bert, whisper, start_up, short_clips),
        *(paper, fitting, fusion, segments, targets, growth, summary, study, training, pipelines),
    )
}


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(CASES))
@click.option("--emodb", required=True, type=click.Path(exists=True), help="EmoDB's folder.")
@click.option("--librispeech", type=click.Path(exists=True), help="A folder with train-clean-5 and dev-clean.")
@click.option("--rounds", default=3, type=click.IntRange(1), help="How often the systems take turns.")
@click.option("--beside", type=click.Path(exists=True), help="Another checkout, for paper, fitting and study.")
def main(cases, emodb, librispeech, rounds, beside):
    """Print a Markdown table of CASES, or of all. A speed such as 60× is seconds of audio per second."""
    click.echo("| What | Figure | Ratio | Peak MB |\n|---|--:|---|--:|")
    for name in cases or CASES:
        with tempfile.TemporaryDirectory() as work:
            worker("inputs", "table", emodb, work)
            CASES[name](Path(work), Path(work) / "emodb.csv", librispeech)


if __name__ == "__main__":
    main()
