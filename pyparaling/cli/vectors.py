"""Commands that write vectors."""

from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import EXISTING, PATH, reading_options
from pyparaling.embed.blocks import AGGREGATIONS


@click.command()
@click.argument("data", type=PATH)
@options.out
@options.model
@options.blocks
@click.option("--frames", is_flag=True, help="Also write each layer's frame-level activations, before pooling.")
@click.option(
    "--speech-only",
    is_flag=True,
    help="Cut out pauses and other sounds first, by voice activity detection. A clip without speech is kept whole.",
)
@options.runtime
@options.skip_bad
@options.jobs
@reading_options
def embed(
    data: Path,
    out: Any,
    model: str | None,
    layers: Any,
    pool: Any,
    runtime: Any,
    jobs: Any,
    reading: Any,
    **rest: Any,
) -> None:
    """Turn each clip into a vector, and write Kaldi arks.

    The vector holds a network's hidden layers, pooled over time.
    OUT gets a Kaldi ark and scp for each block (the vector of one layer and one pooling function), and
    embeddings.ark with all blocks joined. For baselines, --model also takes fbank (pooled filter banks) and
    untrained:M (the network of M with random weights).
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
@click.option(
    "--pool",
    type=options.CommaList(click.Choice(AGGREGATIONS), "all"),
    default="mean,std",
    help=f"The pooling functions: any of {', '.join(AGGREGATIONS)}, or all. "
    "zero_ratio is the share of frames above zero.",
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
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@click.option("--model", metavar="M", help="For a classifier: the new location of its model, if that has moved.")
@options.blocks
def export(source: str, file: Path, force: bool, model: str | None, layers: Any, pool: Any) -> None:
    """Write a model as an .onnx FILE, or vectors as .csv, .npz or .arff.

    For ONNX, SOURCE is the output folder of fit, or a model such as compact-v2. FILE then takes a waveform, and gives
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
    from pyparaling.embed.export import export_vectors

    export_vectors(EXISTING.convert(source, None, None), file, force)


COMMANDS = (embed, aggregate, export)
