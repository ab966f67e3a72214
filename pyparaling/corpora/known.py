"""The named corpora, and their download. To add one, write its module and list it in `CORPORA`."""

import http.client
import lzma
import shutil
import tarfile
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyparaling.corpora import aibo, bea, challenges, cremad, emodb, emovo, librispeech, ravdess, turevdb, voiced
from pyparaling.data.clips import Clip
from pyparaling.runtime import USER_AGENT
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import progress_bar
from pyparaling.settings.common import DataOptions

_URLS = {
    "emodb": emodb.URL,
    "ravdess": ravdess.URL,
    "voiced": voiced.URL,
    "ami": "http://groups.inf.ed.ac.uk/ami/AMICorpusAnnotations/ami_public_manual_1.6.2.zip",
    "speechocean762": "https://www.openslr.org/resources/101/speechocean762.tar.gz",
}
PUBLISHED_MD5 = {  # as OpenSLR and Zenodo publish them; the other corpora come without one
    "emodb": "9d21362dbc5676ef3ab4745d83ced0db",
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


@dataclass(frozen=True)
class Corpus:
    read: Callable[[Path, DataOptions], list[Clip]]
    published: Mapping[str, int] = field(default_factory=dict)  # the number of clips in each split
    save: Callable[[Sequence[Clip], Path], list[Clip]] | None = None  # converts audio that no other tool could read


CORPORA = {
    "librispeech": Corpus(librispeech.read_librispeech),
    "emodb": Corpus(emodb.read_emodb, emodb.PUBLISHED_CLIPS),
    "ravdess": Corpus(ravdess.read_ravdess, ravdess.PUBLISHED_CLIPS),
    "cremad": Corpus(cremad.read_cremad, cremad.PUBLISHED_CLIPS),
    "emovo": Corpus(emovo.read_emovo, emovo.PUBLISHED_CLIPS),
    "turevdb": Corpus(turevdb.read_turevdb, turevdb.PUBLISHED_CLIPS),
    "voiced": Corpus(voiced.read_voiced, voiced.PUBLISHED_CLIPS, voiced.save_voiced),
    "bea": Corpus(bea.read_bea),
    "aibo": Corpus(aibo.read_aibo, aibo.PUBLISHED_CLIPS),
    "urtic": Corpus(challenges.read_compare, challenges.URTIC_CLIPS),
    "eat": Corpus(challenges.read_eat, challenges.EAT_CLIPS),
    "compare": Corpus(challenges.read_compare),
}


def official_url(name: str) -> str:
    if name.startswith("librispeech/"):
        return librispeech.part_url(name.removeprefix("librispeech/"))
    if name not in _URLS:
        raise InputError(f"there is no corpus {name!r} to download; choose {', '.join(_URLS)} or librispeech/PART")
    return _URLS[name]


def unpack(archive: Path, folder: Path) -> None:
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, folder, "zip")
        else:
            shutil.unpack_archive(archive, folder, "tar", filter="data")
    except tarfile.FilterError as error:
        raise InputError(f"{archive.name}: {error.tarinfo.name} points outside it; use another copy") from error
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{archive.name}: not a complete zip or tar archive; download it again") from error


def fetch(url: str, path: Path) -> None:
    try:
        with (
            urllib.request.urlopen(urllib.request.Request(url, headers=USER_AGENT), timeout=_TIMEOUT_SECONDS) as reply,
            path.open("wb") as file,
            progress_bar(path.name, int(reply.headers.get("Content-Length", 0))) as bar,
        ):
            while block := reply.read(_BLOCK_BYTES):
                bar.update(file.write(block))
    except (urllib.error.URLError, http.client.HTTPException, TimeoutError, ConnectionError, ValueError) as error:
        cause = getattr(error, "reason", error)
        remedy = "try again, or give the recipe a local copy"
        raise InputError(f"{url}: cannot be downloaded ({cause}); {remedy}") from error
