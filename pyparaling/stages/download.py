"""`download`: fetch and unpack an open corpus."""

import logging
from pathlib import Path
from urllib.parse import urlsplit

from pyparaling.base.errors import InputError
from pyparaling.corpora.download import PUBLISHED_MD5, fetch, md5_of, official_url, unpack
from pyparaling.stages.cache import Destination, Output, cached_stage

log = logging.getLogger(__name__)


def download_corpus(name: str, out: Destination, mirror: str | None = None, md5: str | None = None) -> None:
    """An archive from a `mirror` may be packed differently, so it is not held to the published checksum."""
    url = mirror or official_url(name)
    expected = md5 or (None if mirror else PUBLISHED_MD5.get(name))

    def write(output: Output) -> None:
        archive = output.scratch / Path(urlsplit(url).path).name
        fetch(url, archive)
        found = md5_of(archive)
        if expected is None:
            log.info("%s has the MD5 checksum %s; pass it as --md5 to get the same archive again", archive.name, found)
        elif found != expected.lower():
            archive.unlink()
            raise InputError(f"{url}: has the MD5 checksum {found}, not {expected}; try again, or give --url a mirror")
        unpack(archive, output.files)

    cached_stage(out, "download", [url, md5] if md5 else [url], write, versioned=False)
