"""Downloading and unpacking open corpora."""

import hashlib
import http.client
import lzma
import shutil
import tarfile
import urllib.error
import urllib.request
import zipfile
import zlib
from pathlib import Path

from pyparaling.corpora import emodb, librispeech, ravdess, voiced
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import progress_bar

_AMI_URL = "http://groups.inf.ed.ac.uk/ami/AMICorpusAnnotations/ami_public_manual_1.6.2.zip"
_SPEECHOCEAN_URL = "https://www.openslr.org/resources/101/speechocean762.tar.gz"
PUBLISHED_MD5 = {  # as OpenSLR and Zenodo publish them; the other corpora come without one
    "ravdess": "bc696df654c87fed845eb13823edef8a",
    "librispeech/train-clean-5": "5df7d4e78065366204ca6845bb08f490",
    "librispeech/dev-clean-2": "6d7ab67ac6a1d2c993d050e16d61080d",
    "librispeech/dev-clean": "42e2234ba48799c1f50f24a7926300a1",
    "librispeech/dev-other": "c8d0bcc9cca99d4f8b62fcc847357931",
    "librispeech/test-clean": "32fa31d27d2e1cad72775fee3f4849a9",
    "librispeech/test-other": "fb5a50374b501bb3bac4815ee91d3135",
    "librispeech/train-clean-100": "2a93770f6d5c6c964bc36631d331a522",
    "librispeech/train-clean-360": "c0e676e450a7ff2f54aeade5171606fa",
    "librispeech/train-other-500": "d1a0fd59409feb2c614ce4d30c387708",
}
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
            _unpack_tar(archive, folder)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{archive.name}: not a complete zip or tar archive; download it again") from error


def _unpack_tar(archive: Path, folder: Path) -> None:
    """Write plain files, and only within `folder`. Python before 3.11.4 has no filter that does so."""
    with tarfile.open(archive) as packed:
        for member in packed:
            path = (folder / member.name.lstrip("/")).resolve()
            outside = InputError(f"{archive.name}: its member {member.name} points outside it; use another copy")
            if not path.is_relative_to(folder.resolve()):
                raise outside
            try:
                content = packed.extractfile(member)  # for a link, that of the member that it names
            except KeyError as error:
                raise outside from error
            (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
            if content is not None:
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)


def md5_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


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
