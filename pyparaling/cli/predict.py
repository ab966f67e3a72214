"""Commands that apply a model: `predict`, and those that write vectors."""

import sys
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import command_with, flag, option, stacked
from pyparaling.embed.blocks import AGGREGATIONS
from pyparaling.settings.declaration import EXISTING, PATH, CommaList
from pyparaling.settings.predicting import PREDICT_OPTIONS

_MOVED_MODEL = option("--model", str, "The new place of the classifier's model, if it has moved.", metavar="MODEL")


@command_with(PREDICT_OPTIONS)
@click.argument("classifier")
@click.argument("data", type=PATH, nargs=-1, required=True)
@flag("--no-vad", "Label audio without speech too: turn off voice activity detection.")
@stacked(_MOVED_MODEL, options.runtime)
def predict(classifier: str, data: Any, no_vad: bool, model: str | None, runtime: Any, **values: Any) -> None:
    """Print each clip's label and class probabilities, as CSV.

    CLASSIFIER is the output folder of fit, or a ready one: emotion-v1, emotion-large-v1, arousal-v1 or sex-v1. Several,
    with commas between them, are predicted in one pass. Each DATA is an audio file, a folder of audio, a table, a Kaldi
    data directory or a folder of lhotse manifests. For a classifier of speech, other audio gets an empty label.
    """
    from pyparaling.api.classifier import table_of
    from pyparaling.classifier.predictor import Predictor
    from pyparaling.io.cells import write_rows

    table = table_of(Predictor.load(classifier, runtime, model, not no_vad), data, values)
    write_rows(sys.stdout, next(table), table)


@click.command()
@click.argument("data", type=PATH)
@stacked(options.out, options.model, options.blocks)
@flag("--frames", "Also write each layer's frame-level activations, before pooling.")
@flag("--speech-only", "First cut out pauses and other sounds. A clip in which no speech is detected is kept whole.")
@stacked(options.runtime, options.skip_bad, options.jobs, options.reading_options)
def embed(
    data: Path, out: Any, model: Any, layers: Any, pool: Any, runtime: Any, jobs: Any, reading: Any, **rest: Any
) -> None:
    """Turn each clip into a vector, and write Kaldi arks.

    The vector holds a network's hidden layers, pooled over time.
    OUT gets a Kaldi ark and scp for each block (the vector of one layer and one pooling function), and
    embeddings.ark with all blocks joined. For baselines, --model also takes fbank (pooled filter banks) and
    untrained:MODEL (that network with random weights).
    """
    from pyparaling.data.loading import load_data
    from pyparaling.embed.models import load_extractor
    from pyparaling.stages.embed import EmbedSettings, embed_corpus

    clips, extractor = load_data(data, reading), load_extractor(model, runtime, on_cluster=jobs.slurm is not None)
    blocks = extractor.choose_blocks(layers, pool)
    if rest["frames"] and not (layers or pool):
        blocks += extractor.usual_layer_blocks
    embed_corpus(clips, extractor, out, EmbedSettings(tuple(blocks), **rest), jobs)


@click.command()
@click.argument("frames", type=EXISTING)
@options.out
@option(
    "--pool",
    CommaList(click.Choice(AGGREGATIONS), "all"),
    f"The pooling functions: any of {', '.join(AGGREGATIONS)}, or all. zero_ratio is the share of frames above zero.",
    default="mean,std",
)
@options.local_jobs
def aggregate(frames: Path, out: Any, pool: Any, jobs: Any) -> None:
    """Pool frame-level features into one vector for each clip. FRAMES is any Kaldi scp or ark."""
    from pyparaling.stages.embed import aggregate_frames

    if not pool:
        raise click.BadParameter("name at least one pooling function.", param_hint="--pool")
    aggregate_frames(frames, out, AGGREGATIONS if pool == "all" else pool, jobs)


@click.command()
@click.argument("source")
@click.argument("file", type=PATH)
@flag("--force", "Replace FILE if it exists.")
@stacked(_MOVED_MODEL, options.blocks)
def export(source: str, file: Path, force: bool, model: str | None, layers: Any, pool: Any) -> None:
    """Write a model as an .onnx FILE, or vectors as .csv, .npz or .arff.

    For ONNX, SOURCE is a classifier, or a model such as compact-v2. FILE then takes a waveform, and gives
    the class probabilities, a regressor's value, or the model's vector. --layers and --pool choose that vector.

    For the other formats, SOURCE is the output folder of embed, or any scp of vectors. The clips' speakers and labels
    are copied too.
    """
    if file.suffix.lower() == ".onnx":
        from pyparaling.classifier.export import export_onnx

        export_onnx(source, file, force, model, layers, pool)
        return
    if model or layers or pool:
        raise click.UsageError("--model, --layers and --pool are for an .onnx FILE; drop them")
    from pyparaling.embed.vectors import export_vectors

    export_vectors(EXISTING.convert(source, None, None), file, force)


COMMANDS = (predict, embed, aggregate, export)
