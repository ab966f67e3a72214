"""`summarize import-ami`: AMI's extractive summaries as sentence tables."""

import logging
from operator import attrgetter
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import write_csv
from pyparaling.corpora.ami import Act, read_ami
from pyparaling.corpora.download import unpack
from pyparaling.corpora.folder import audio_files, visible_files
from pyparaling.stages.cache import Destination, Output, cached_stage

log = logging.getLogger(__name__)


def import_ami(source: Path, out: Destination, audio: Path | None, text: bool = False) -> None:
    """Write train.csv and test.csv. `source` is the annotations' folder or archive; `text` adds the transcripts."""

    def write(output: Output) -> None:
        if source.is_file():
            unpack(source, output.scratch)
        files = {path.name: path for path in visible_files(source if source.is_dir() else output.scratch)}
        splits = read_ami(files, recordings)
        meetings = {act.document for acts in splits.values() for act in acts}
        if not meetings:
            raise InputError(f"{source}: holds no *.extsumm.xml; name AMI's manual annotations")
        if audio and (missing := sorted(meetings - recordings.keys())):
            log.warning("%s: has no Mix-Headset.wav for %s", audio, some_of(missing))
        for split, acts in splits.items():
            write_csv(output.files / f"{split}.csv", columns, map(attrgetter(*columns), acts))
            log.info("%s: %d meetings, %d dialogue acts", split, len({act.document for act in acts}), len(acts))

    columns = [name for name in Act._fields if text or name != "text"]
    mixes = (path for path in (audio_files(audio) if audio else ()) if ".Mix-Headset" in path.name)
    recordings = {path.name.split(".")[0]: str(path) for path in mixes}
    annotations = visible_files(source) if source.is_dir() else [source]
    cached_stage(out, "import-ami", [*annotations, recordings, columns], write, ["train.csv", "test.csv"])
