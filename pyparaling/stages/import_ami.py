"""`summarize import-ami`: AMI's extractive summaries as sentence tables."""

import logging
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import write_csv
from pyparaling.corpora.ami import COLUMNS, read_ami
from pyparaling.corpora.download import unpack
from pyparaling.corpora.folder import audio_files, visible_files
from pyparaling.stages.cache import Destination, Output, cached_stage

log = logging.getLogger(__name__)


def import_ami(source: Path, out: Destination, audio: Path | None) -> None:
    """`source` is the annotations' folder or archive."""

    def write(output: Output) -> None:
        if source.is_file():
            unpack(source, output.scratch)
        files = {path.name: path for path in visible_files(source if source.is_dir() else output.scratch)}
        splits = read_ami(files, recordings)
        meetings = {act[0] for acts in splits.values() for act in acts}
        if not meetings:
            raise InputError(f"{source}: holds no *.extsumm.xml; name AMI's manual annotations")
        if audio and (silent := sorted(meetings - recordings.keys())):
            log.warning("%s: has no Mix-Headset.wav for %s", audio, some_of(silent))
        for split, acts in splits.items():
            write_csv(output.files / f"{split}.csv", COLUMNS, acts)
            log.info("%s: %d meetings, %d dialogue acts", split, len({act[0] for act in acts}), len(acts))

    mixes = (path for path in (audio_files(audio) if audio else ()) if ".Mix-Headset" in path.name)
    recordings = {path.name.split(".")[0]: str(path) for path in mixes}
    annotations = visible_files(source) if source.is_dir() else [source]
    cached_stage(out, "import-ami", [*annotations, recordings], write, ["train.csv", "test.csv"])
