"""`synthesize`: the demo's synthetic corpora."""

from pyparaling.corpora.synthetic import write_synthetic
from pyparaling.stages.cache import Destination, cached_stage


def synthesize_corpus(out: Destination, sentences: int) -> None:
    writes = ["asr.csv", "styles.csv", "new.csv"]
    cached_stage(out, "synthesize", [sentences], lambda output: write_synthetic(output.files, sentences), writes)
