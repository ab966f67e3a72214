"""Commands that train and test acoustic models."""

import os
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import choice, comma_list, flag, option, stacked
from pyparaling.settings.declaration import COUNT, EXISTING, PATH, POSITIVE, SEED, CommaList

_STATES = click.IntRange(1, 30_000)
_LAYERS = click.IntRange(1, 32)
_NUMBERS = CommaList(click.INT)


@click.command()
@click.argument("data", type=PATH)
@options.out
@option(
    "--model",
    str,
    "Align with this model: hybrid-v1, or the output folder of `align` or `train hybrid`.  "
    "[default: train a GMM on DATA]",
    metavar="ACOUSTIC_MODEL",
)
@option("--lexicon", EXISTING, "A pronunciation lexicon, with a word and its phones on each line.")
@option(
    "--language",
    str,
    "The language for grapheme-to-phoneme conversion of words that are not in the lexicon, such as de.  "
    "[default: the model's language; otherwise en, unless --lexicon is given]",
)
@option("--tags", EXISTING, "A file with a non-speech tag, such as <laugh>, and its phone on each line.")
@option("--states", _STATES, "Number of tied triphone states of the GMM to train.", default=911)
@option("--gaussians", COUNT, "Total number of Gaussians of the GMM to train.", default=10_000)
@flag("--known-words-only", "Leave out clips with a word that is not in the lexicon.")
@flag("--textgrids", "Also write a Praat TextGrid for each clip.")
@stacked(options.held_out, options.skip_bad, options.search, options.jobs, options.reading_options)
def align(data: Path, out: Any, model: str | None, search: Any, jobs: Any, reading: Any, **given: Any) -> None:
    """Align transcripts with their audio (forced alignment).

    Every clip of DATA needs a transcript. OUT receives the times of words (words.ctm) and phones (phones.ctm), and
    the tied state of each frame (ali.ark), which `train hybrid` learns from.
    """
    from pyparaling.data.loading import load_data
    from pyparaling.hmm.train import GmmSettings
    from pyparaling.stages.align import AlignSettings, align_corpus, choose_lexicon, open_acoustic_model

    clips = load_data(data, reading)
    pretrained = open_acoustic_model(model) if model else None
    folder = pretrained[0] if pretrained else None
    lexicon = choose_lexicon(folder, given.pop("lexicon"), given.pop("language"), given.pop("tags"), reading.encoding)
    gmm = GmmSettings(given.pop("states"), given.pop("gaussians"))
    align_corpus(clips, out, lexicon, AlignSettings(gmm, **given), jobs, pretrained, search)


@click.command()
@click.argument("model", metavar="ACOUSTIC_MODEL")
@click.argument("data", type=PATH)
@click.argument("alignments", type=EXISTING)
@options.out
@comma_list("--speakers", "Decode the clips of these speakers.  [default: the speakers held out from its training]")
@stacked(options.search, options.local_jobs, options.reading_options)
def decode(
    model: str, data: Path, alignments: Path, out: Any, speakers: Any, search: Any, jobs: Any, reading: Any
) -> None:
    """Measure the phone error rate of an acoustic model.

    ACOUSTIC_MODEL is hybrid-v1, or the output folder of `align` or `train hybrid`. It recognises the phones of DATA
    with a phone bigram. ALIGNMENTS holds the reference phones: the output folder of `align`, or a phone CTM file.
    """
    from pyparaling.data.loading import load_data
    from pyparaling.stages.align import decode_corpus

    result = decode_corpus(model, load_data(data, reading), alignments, out, speakers, jobs, search)
    prefix = "synthetic data: " if result["synthetic"] else ""
    caveat = "" if result["held_out"] else ", who were not held out"
    click.echo(
        f"{prefix}phone error rate {result['phone_error_rate']:.1f}% "
        f"({result['phones']} phones of the speakers {', '.join(result['speakers'])}{caveat})"
    )


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@options.out
@option(
    "--teacher",
    str,
    "The model whose frames are the targets. Any model with frame-level layers will do, as in `embed --model`.",
    metavar="MODEL",
    default="hf:facebook/wav2vec2-base-960h",
)
@option("--layer layers", _NUMBERS, "The teacher's layers, such as 4 or 4,8.  [default: its deepest recommended one]")
@option("--hours", POSITIVE, "Hours of data to write. With the default teacher, each takes 0.4 GB.", default=10)
@flag("--plain", "Do not change the voices.")
@option("--seed", SEED, "Random seed for the choice of segments and their augmentation.", default=0)
@stacked(options.runtime, options.skip_bad, options.jobs, options.reading_options)
def teach(data: Any, out: Any, teacher: str, runtime: Any, jobs: Any, reading: Any, **settings: Any) -> None:
    """Write distillation data for `train compact`.

    The command cuts segments of up to 3.2 s from DATA, and changes their pitch, tempo and vocal effort. It stores each
    segment with the frames of a large teacher model as its targets. DATA needs no transcripts or labels.
    """
    from pyparaling.data.loading import load_data
    from pyparaling.embed.models import load_extractor
    from pyparaling.stages.teach import TeachSettings, write_distillation_data

    clips = [clip for source in data for clip in load_data(source, reading)]
    extractor = load_extractor(teacher, runtime, on_cluster=jobs.slurm is not None)
    write_distillation_data(clips, extractor, out, TeachSettings(**settings), jobs)


@click.group()
def train() -> None:
    """Train a hybrid HMM/DNN, a compact network or x-vectors."""
    # torch maps fresh memory for each large tensor. Without huge pages, that takes a fifth of the training time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@train.command()
@click.argument("data", type=PATH)
@click.argument("alignments", type=EXISTING)
@options.out
@option("--features", EXISTING, "Read the features from this output folder of `features`.  [default: compute them]")
@option("--init start_from", EXISTING, "Start from the weights of this hybrid, as after it has realigned DATA.")
@flag("--perturb", "Give the features a random vocal tract length, gain and channel response, anew in each epoch.")
@option("--layers", _LAYERS, "Number of hidden layers.", default=5)
@option("--width", click.IntRange(1, 8192), "Number of units in each hidden layer.", default=1024)
@option("--states", _STATES, "Number of tied states to build if ALIGNMENTS holds only phones.", default=911)
@options.training(epochs=3, learning_rate=1e-3, batch_size=1024, examples="frames")
@stacked(options.held_out, options.skip_bad, options.local_jobs, options.reading_options)
def hybrid(
    data: Path, alignments: Path, out: Any, layers: int, width: int, jobs: Any, reading: Any, **settings: Any
) -> None:
    """Train the DNN of a hybrid HMM/DNN acoustic model.

    The network learns the tied state of each frame of DATA. ALIGNMENTS is the output folder of `align`, an ark or scp
    of Kaldi's pdf ids, a phone CTM file, or a folder of TextGrids. Without --held-out, it validates on the speakers
    that `align` held out, or else on 5% of the speakers. Pass OUT to `embed` or `fit` as --model.
    """
    from pyparaling.data.loading import load_data
    from pyparaling.nnet.shapes import HybridShape
    from pyparaling.stages.train import HybridSettings, train_hybrid

    shape = HybridShape(layers, width)
    train_hybrid(load_data(data, reading), alignments, out, HybridSettings(shape=shape, **settings), jobs)


@train.command()
@click.argument("distillation_data", type=EXISTING, nargs=-1, required=True)
@options.out
@option("--hours", POSITIVE, "Train on only this many hours of the data.  [default: all]")
@option("--init start_from", str, "Start from this network of the same size, such as compact-v2.", metavar="MODEL")
@option("--noise", EXISTING, "A folder of noises to add, beside synthetic ones.")
@option("--rirs", EXISTING, "A folder of room impulse responses, beside simulated ones.")
@option("--layers", _LAYERS, "Number of gated layers.", default=8)
@option("--width", click.IntRange(8, 4096), "Number of units in each layer.", default=512)
@options.training(epochs=10, learning_rate=0.03, batch_size=64, examples="segments of 3.2 s")
@options.local_jobs
def compact(distillation_data: Any, out: Any, layers: int, width: int, jobs: Any, **settings: Any) -> None:
    """Distil a large model into a small, fast network.

    DISTILLATION_DATA is one or more output folders of `teach`, from the same teacher. The network hears degraded
    copies of the speech, and learns to predict the teacher's frames of the clean speech, as compact-v2 did. Pass OUT
    to `embed` or `fit` as --model.
    """
    from pyparaling.nnet.shapes import CompactShape
    from pyparaling.stages.train import CompactSettings, train_compact

    train_compact(distillation_data, out, CompactSettings(shape=CompactShape(layers, width), **settings), jobs)


@train.command()
@click.argument("data", type=PATH)
@options.out
@choice("--front-end", "mfcc fbank spectrogram", "The input: 30 MFCCs, 40 mel filter banks, or the log power spectrum.")
@flag("--augment", "Also train on a copy of each clip with reverberation, noise, music or babble.")
@option("--musan", EXISTING, "The folder of MUSAN, for --augment.  [default: no noise or music, and babble from DATA]")
@option("--noise", EXISTING, "A folder of recorded noises, for --augment.  [default: those of --musan]")
@option("--rirs", EXISTING, "A folder of room impulse responses, for --augment.  [default: simulate them]")
@option("--trials", EXISTING, "DATA of other speakers, for the equal error rate.  [default: the held-out speakers]")
@option("--width", click.IntRange(2, 4096), "Number of units in a layer, and the size of the x-vector.", default=512)
@option("--chunk-frames", click.IntRange(30, 3000), "Mean length of a training chunk, in frames of 10 ms.", default=300)
@option(
    "--margin", click.FloatRange(0, 1), "Train by an additive margin softmax, with a margin such as 0.2.", default=0
)
@flag("--speed-perturb", "Also train on each speaker at 0.9 and 1.1 times the speed, as on two further speakers.")
@options.training(epochs=6, learning_rate=2e-3, batch_size=32, examples="chunks")
@stacked(options.held_out, options.skip_bad, options.local_jobs, options.reading_options)
def xvector(data: Path, out: Any, trials: Path | None, jobs: Any, reading: Any, **settings: Any) -> None:
    """Train Kaldi's x-vector network, as a baseline.

    The network learns to identify the speakers of DATA, so every clip needs a speaker. Without --held-out or
    --trials, 5% of the speakers (at least two) are held out to measure the equal error rate of speaker verification.
    Pass OUT to `embed` or `fit` as --model.
    """
    from pyparaling.data.loading import load_data
    from pyparaling.stages.train import XvectorSettings, train_xvector

    trial_clips = load_data(trials, reading) if trials else ()
    train_xvector(load_data(data, reading), out, XvectorSettings(**settings), jobs, trial_clips)


@click.command()
@click.argument("model", type=EXISTING)
@options.out
def pack(model: Path, out: Any) -> None:
    """Copy a trained network as float16, to halve its file size.

    MODEL is an output folder of `train`. The copy in OUT stores its weight matrices as float16.
    """
    from pyparaling.stages.train import pack_network

    pack_network(model, out)


COMMANDS = (align, decode, teach, train, pack)
