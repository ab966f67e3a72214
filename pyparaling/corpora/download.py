"""Downloading and unpacking open corpora."""

import http.client
import lzma
import shutil
import tarfile
import urllib.error
import urllib.request
import zipfile
import zlib
from pathlib import Path

from pyparaling.base.errors import InputError
from pyparaling.base.progress import progress_bar
from pyparaling.corpora import emodb, librispeech, ravdess, voiced

_AMI_URL = "http://groups.inf.ed.ac.uk/ami/AMICorpusAnnotations/ami_public_manual_1.6.2.zip"
_SPEECHOCEAN_URL = "https://www.openslr.org/resources/101/speechocean762.tar.gz"
_TIMEOUT_SECONDS = 60
_BLOCK_BYTES = 1 << 20


def official_url(name: str) -> str:
    if name.startswith("librispeech/"):
        return librispeech.part_url(name.removeprefix("librispeech/"))
    urls = {
        "emodb": emodb.URL,
        "ravdess": ravdess.URL,
        "voiced": voiced.URL,
        "ami": _AMI_URL,
        "speechocean762": _SPEECHOCEAN_URL,
    }
    if name not in urls:
        raise InputError(f"there is no corpus {name!r} to download; choose {', '.join(urls)} or librispeech/PART")
    return urls[name]


def unpack(archive: Path, folder: Path) -> None:
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, folder, "zip")
        else:
            with tarfile.open(archive) as packed:
                packed.extractall(folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{archive.name}: not a complete zip or tar archive; download it again") from error


def fetch(url: str, path: Path) -> None:
    try:
        with (
            urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply,
            path.open("wb") as file,
            progress_bar(path.name, int(reply.headers.get("Content-Length", 0))) as bar,
        ):
            while block := reply.read(_BLOCK_BYTES):
                bar.update(file.write(block))
    except (
        urllib.error.URLError,
        http.client.HTTPException,
        TimeoutError,
        ConnectionError,
        ValueError,
    ) as error:
        cause = getattr(error, "reason", error)
        raise InputError(
            f"{url}: cannot be downloaded ({cause}); try again, or give the recipe a local copy"
        ) from error
