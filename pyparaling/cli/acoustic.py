"""Commands that make and examine acoustic models."""

import os
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import COUNT, EXISTING, PATH
from pyparaling.cli.reading import reading_options


@click.command()
@click.argument("data", type=PATH)
@options.out
@click.option("--model", metavar="M", help="The output of align, or a hybrid. Without it, one is trained on DATA.")
@click.option("--lexicon", type=EXISTING, help="A word and its phones on each line.")
@click.option("--language", help="For G2P, such as de.  [default: the model's; else en, unless --lexicon is given]")
@click.option("--tags", type=EXISTING, help="A non-speech tag and its unit on each line.")
@click.option("--states", type=click.IntRange(1, 30_000), default=911, help="Tied states.")
@click.option("--gaussians", type=COUNT, default=10_000)
@click.option("--known-words-only", is_flag=True, help="Leave out clips with a word that the lexicon lacks.")
@click.option("--textgrids", is_flag=True, help="Also write a TextGrid for each clip.")
@options.held_out
@options.skip_bad
@options.search
@options.jobs
@reading_options
def align(
    data: Path,
    out: Any,
    model: str | None,
    lexicon: Path | None,
    language: str | None,
    tags: Path | None,
    states: int,
    gaussians: int,
    search: Any,
    jobs: Any,
    reading: Any,
    **settings: Any,
) -> None:
    """Align transcripts with their audio: words.ctm, phones.ctm and tied states."""
    from pyparaling.corpora.data import load_data
    from pyparaling.hmm.train import GmmSettings
    from pyparaling.stages.align import AlignSettings, align_corpus
    from pyparaling.stages.decode import choose_lexicon, open_acoustic_model

    clips, given = load_data(data, reading), open_acoustic_model(model) if model else None
    words = choose_lexicon(given and given[0], lexicon, language, tags, reading.encoding)
    align_corpus(clips, out, words, AlignSettings(GmmSettings(states, gaussians), **settings), jobs, given, search)


@click.command()
@click.argument("model")
@click.argument("data", type=PATH)
@click.argument("alignments", type=EXISTING)
@options.out
@click.option("--speakers", type=options.CommaList(), default="", help="[default: those that MODEL held out]")
@options.search
@options.local_jobs
@reading_options
def decode(
    model: str, data: Path, alignments: Path, out: Any, speakers: Any, search: Any, jobs: Any, reading: Any
) -> None:
    """Recognise phones with a bigram, and give the error rate against ALIGNMENTS."""
    from pyparaling.corpora.data import load_data
    from pyparaling.stages.decode import decode_corpus

    result = decode_corpus(model, load_data(data, reading), alignments, out, speakers, jobs, search)
    click.echo(
        "synthetic data: " * result["synthetic"]
        + f"phone error rate {result['phone_error_rate']:.1f}% ({result['phones']} phones of the speakers "
        + f"{', '.join(result['speakers'])}{'' if result['held_out'] else ', who were not held out'})"
    )


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@options.out
@click.option("--teacher", metavar="M", default="hf:facebook/wav2vec2-base-960h", help="Any model with layers.")
@click.option("--layer", type=int, help="Of the teacher.  [default: its recommended one]")
@click.option("--hours", type=options.POSITIVE, default=10, help="Of lessons; an hour takes 0.4 GB.")
@click.option("--plain", is_flag=True, help="Leave the speech as it is.")
@click.option("--seed", type=options.SEED, default=0)
@options.runtime
@options.skip_bad
@options.jobs
@reading_options
def teach(data: Any, out: Any, teacher: str, runtime: Any, jobs: Any, reading: Any, **settings: Any) -> None:
    """Write lessons for `train compact`: speech in varied voices and rooms, with a large model's frames."""
    from pyparaling.corpora.data import load_data
    from pyparaling.embed.models import load_extractor
    from pyparaling.stages.teach import TeachSettings, write_distillation_data

    clips = [clip for source in data for clip in load_data(source, reading)]
    write_distillation_data(clips, load_extractor(teacher, runtime), out, TeachSettings(**settings), jobs)


@click.group()
def train() -> None:
    """Train a hybrid HMM/DNN, a compact network, or an x-vector network."""
    # torch maps fresh memory for each large tensor; in small pages, that takes a fifth of the time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@train.command()
@click.argument("data", type=PATH)
@click.argument("alignments", type=EXISTING)
@options.out
@click.option("--features", type=EXISTING, help="The output of `features`. Without it, they are computed.")
@click.option("--init", "start_from", type=EXISTING, help="Go on from this hybrid, after it has realigned.")
@click.option("--perturb", is_flag=True, help="Vary each clip's vocal tract length, gain and colour at every pass.")
@click.option("--layers", type=click.IntRange(1, 32), default=5)
@click.option("--width", type=click.IntRange(1, 8192), default=1024)
@click.option("--states", type=click.IntRange(1, 30_000), default=911, help="For alignments that name only phones.")
@options.training(epochs=3, learning_rate=1e-3, batch_size=1024)
@options.held_out
@options.skip_bad
@options.local_jobs
@reading_options
def hybrid(
    data: Path, alignments: Path, out: Any, layers: int, width: int, jobs: Any, reading: Any, **settings: Any
) -> None:
    """Train the paper's network on tied states.

    ALIGNMENTS is the output of align, an ark or scp of Kaldi's pdf ids, a phone CTM, or a folder of TextGrids.
    """
    from pyparaling.corpora.data import load_data
    from pyparaling.nnet.hybrid import HybridShape
    from pyparaling.stages.train_hybrid import HybridSettings, train_hybrid

    shape = HybridShape(layers, width)
    train_hybrid(load_data(data, reading), alignments, out, HybridSettings(shape=shape, **settings), jobs)


@train.command()
@click.argument("lessons", type=EXISTING, nargs=-1, required=True)
@options.out
@click.option("--hours", type=options.POSITIVE, help="Learn from only this much of LESSONS.")
@click.option("--layers", type=click.IntRange(1, 32), default=8)
@click.option("--width", type=click.IntRange(8, 4096), default=512)
@options.training(epochs=10, learning_rate=0.03, batch_size=64)
@options.local_jobs
def compact(lessons: Any, out: Any, layers: int, width: int, jobs: Any, **settings: Any) -> None:
    """Train a small network to foretell the teacher's frames in LESSONS, the output of teach."""
    from pyparaling.nnet.compact import CompactShape
    from pyparaling.stages.train_compact import CompactSettings, train_compact

    train_compact(lessons, out, CompactSettings(shape=CompactShape(layers, width), **settings), jobs)


@train.command()
@click.argument("data", type=PATH)
@options.out
@options.choice("--front-end", "mfcc fbank spectrogram", "The input features.")
@click.option("--augment", is_flag=True, help="Add a corrupted copy of each clip.")
@click.option("--musan", type=EXISTING, help="For --augment. Without it, babble comes from DATA.")
@click.option("--rirs", type=EXISTING, help="Room responses for --augment. Without them, rooms are simulated.")
@click.option("--trials", type=EXISTING, help="Other speakers' DATA, for the equal error rate.")
@click.option("--width", type=click.IntRange(2, 4096), default=512)
@options.training(epochs=6, learning_rate=2e-3, batch_size=32)
@options.held_out
@options.skip_bad
@options.local_jobs
@reading_options
def xvector(data: Path, out: Any, trials: Path | None, jobs: Any, reading: Any, **settings: Any) -> None:
    """Train Kaldi's x-vector network on the speakers of DATA."""
    from pyparaling.corpora.data import load_data
    from pyparaling.stages.train_xvector import XvectorSettings, train_xvector

    tried = load_data(trials, reading) if trials else ()
    train_xvector(load_data(data, reading), out, XvectorSettings(**settings), jobs, tried)


@click.command()
@click.argument("model", type=EXISTING)
@options.out
def pack(model: Path, out: Any) -> None:
    """Copy a network with its weights as float16, at half the size."""
    from pyparaling.stages.pack import pack_network

    pack_network(model, out)


COMMANDS = (align, decode, teach, train, pack)
