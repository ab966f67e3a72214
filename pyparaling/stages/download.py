"""`download`: fetch and unpack an open corpus."""

from pathlib import Path
from urllib.parse import urlsplit

from pyparaling.corpora.download import fetch, official_url, unpack
from pyparaling.stages.cache import Destination, Output, cached_stage


def download_corpus(name: str, out: Destination, mirror: str | None = None) -> None:
    url = mirror or official_url(name)

    def write(output: Output) -> None:
        archive = output.scratch / Path(urlsplit(url).path).name
        fetch(url, archive)
        unpack(archive, output.files)

    cached_stage(out, "download", [url], write, versioned=False)
