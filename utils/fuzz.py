"""Coverage-guided fuzzing of pyparaling's parsers. It needs `pip install atheris`.

    python utils/fuzz.py TARGET [--seconds 600] [--work DIR]    fuzz for this much CPU time
    python utils/fuzz.py TARGET --replay FILE                   run one saved input, and show its traceback

A parser may accept an input, or refuse it with InputError or OSError. Any other exception, a hang or a huge
allocation is a finding: the run stops with a non-zero status, and saves the input in the work folder. That folder also
keeps the inputs that reached new code, so the next run continues from them.
"""

import argparse
import gzip
import importlib
import io
import logging
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

HANG_SECONDS = 20
SPARE_MEMORY_BYTES = 1 << 30  # beyond what the imports take; an allocation past it raises MemoryError
MAX_INPUT_BYTES = 4096


class Target(NamedTuple):
    module: str  # imported under instrumentation, and passed to `parse`
    parse: Callable  # takes the module and the input's bytes, and works in the current directory
    seeds: Callable[[], list[bytes]]


def written(name, data):
    Path(name).unlink(missing_ok=True)  # some file systems flush a file that is overwritten
    Path(name).write_bytes(data)
    return Path(name)


def text_seeds(*texts):
    return lambda: [text.encode() for text in texts]


def ark_seeds():
    import kaldiio
    import numpy as np

    def ark(array, **options):
        stream = io.BytesIO()
        kaldiio.save_ark(stream, {"a": array, "b": array}, **options)
        return stream.getvalue()

    matrix = np.arange(30, dtype=np.float32).reshape(10, 3)
    arks = [ark(array) for array in (matrix, matrix[0], np.float64(matrix), np.arange(5, dtype=np.int32))]
    arks += [ark(matrix, compression_method=method) for method in (2, 3, 5)]
    arks += [ark(matrix, text=True), b"a  [ 0 0.5 ]\nb 1 2 3\n"]
    return [*arks, gzip.compress(arks[0])]


def read_all_entries(ark, path):
    for entry in ark.read_index(path).values():
        entry.read()
        list(entry.blocks())


def parse_ark(ark, data):
    """Mutations break a gzip file's checksum, so each input is also read after being gzipped here."""
    with suppress(ark.InputError):
        read_all_entries(ark, written("input.ark.gz", gzip.compress(data, 1)))
    read_all_entries(ark, written("input.ark", data))


def parse_scp(ark, data):
    if not Path("old").exists():
        Path("old").mkdir()
        seeds = ark_seeds()
        for name, content in (("input.ark", 0), ("old/input.ark", 0), ("v", 1), ("c", 4), ("t", 7), ("z.gz", -1)):
            written(name, seeds[content])
    # Only the folder `old` can be named, so that no input leads out of the working directory.
    read_all_entries(ark, written("input.scp", data.replace(b"/", b"_").replace(b"old_", b"old/")))


def parse_table(data_module, data):
    """The first byte chooses the kind of table."""
    suffix = (".csv", ".tsv", ".jsonl")[data[0] % 3 if data else 0]
    data_module.load_data(written(f"input{suffix}", data[1:]))


def parse_lexicon(lexicon, data):
    """The input is the lexicon, then a transcript to look up in it, and then a file of tags."""
    path = written("lexicon.txt", data)
    lexicon.Lexicon(lexicon.read_lexicon(path)).transcribe({"a": data.decode(errors="replace")})
    lexicon.read_tags(path)


LONG_TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 1.5
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "phones"
        xmin = 0
        xmax = 1.5
        intervals: size = 1
        intervals [1]:
            xmin = 0
            xmax = 1.5
            text = "a ""b"" c"
"""
SHORT_TEXTGRID = (
    '"ooTextFile"\n"TextGrid"\n0 2 <exists> 2\n"IntervalTier" "phones" 0 2 2\n0 1e-1 "a" ! note\n0.1 2 ""\n'
    '"TextTier" "points" 0 2 1\n0.5 "p"\n'
)
CHRONOLOGICAL_TEXTGRID = '"Praat chronological TextGrid text file"\n0 2\n1\n"IntervalTier" "phones" 0 2\n1 0 2 "a"\n'

TARGETS = {
    "ark": Target("pyparaling.io.ark", parse_ark, ark_seeds),
    "scp": Target(
        "pyparaling.io.ark",
        parse_scp,
        text_seeds(
            "a input.ark:2\nb old/input.ark:139\n",
            "a old/input.ark:2[0:4,1:2]\nb c:2[:,0:1]\n",
            "a z:2[3:11]\nb t:2[,0:0]\nc v:2[0:1]\n",
            "a cat input.ark |\n",
        ),
    ),
    "table": Target(
        "pyparaling.data.loading",
        parse_table,
        text_seeds(
            '0file,speaker,label,start,end\na.wav,03,"sad, very",0.5,1.5\nb.wav,04,?,0:01:02.5,63\n',
            "0Title\r\n\r\nid;file;start;duration;split;fold\r\nx;a.wav;2,107;1;train;1\r\n",
            '1path\ttext\tlabel\na.mp3\t"Yes, he said\tglad\nb\tno\tsad\n',
            '2{"audio_filepath": "a.wav", "offset": 1.5, "duration": 2, "label": "sad", "text": null}\n',
        ),
    ),
    "lexicon": Target(
        "pyparaling.hmm.lexicon",
        parse_lexicon,
        text_seeds(
            ";;; note\nREAD  R IY1 D\nREAD(2)  R EH1 D # past\n",
            "d’as\t1\t0.0\t0.0\t0.0\td a s\nschön\t0.5\t0.1\t1.0\t1.0\tS 2 n\n",
            "<unk> spn\n[laugh] LAUGH\nwell-known,yes...no $5\n",
        ),
    ),
    "ctm": Target(
        "pyparaling.hmm.aligner",
        lambda intervals, data: intervals.read_ctm(written("input.ctm", data)),
        text_seeds(";; note\na 1 0.00 0.25 SIL\na 1 0.25 0.1 AH_B 0.9\nb A 1e-1 2 17\n"),
    ),
    "rttm": Target(
        "pyparaling.io.rttm",
        lambda rttm, data: rttm.read_rttm(written("input.rttm", data), "utf-8"),
        text_seeds(
            ";; note\nSPKR-INFO a 1 <NA> <NA> <NA> unknown anna <NA> <NA>\n"
            "SPEAKER a 1 0.50 1.25 <NA> <NA> anna <NA> <NA>\nSPEAKER b 2 2 1e-1 <NA> <NA> ben <NA>\n"
        ),
    ),
    "textgrid": Target(
        "pyparaling.io.textgrids",
        lambda textgrids, data: textgrids.read_tiers(written("input.TextGrid", data)),
        lambda: [*text_seeds(LONG_TEXTGRID, SHORT_TEXTGRID, CHRONOLOGICAL_TEXTGRID)(), SHORT_TEXTGRID.encode("utf-16")],
    ),
}


def run_once(target, data):
    from pyparaling.runtime.errors import InputError

    with suppress(InputError, OSError):
        target.parse(importlib.import_module(target.module), data)


def limit_memory():
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + SPARE_MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def fuzz(name, seconds, work):
    import atheris

    target, corpus = TARGETS[name], work / "corpus"
    with atheris.instrument_imports(include=["pyparaling", "kaldiio"]):
        importlib.import_module(target.module)
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed{number}").write_bytes(seed)
        run_once(target, seed)  # lazy imports happen before memory is limited
    limit_memory()
    started, executions = time.process_time(), 0

    def test_one_input(data):
        nonlocal executions
        run_once(target, data)
        executions += 1
        # libFuzzer's own limit counts wall-clock time, which says little on a busy machine.
        if (used := time.process_time() - started) >= seconds:
            print(f"{name}: no findings in {executions} executions and {used:.0f} s of CPU time", flush=True)
            os._exit(0)

    flags = [f"-timeout={HANG_SECONDS}", f"-max_len={MAX_INPUT_BYTES}", f"-artifact_prefix={work}/"]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], test_one_input)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=TARGETS, help="The parser to fuzz.")
    parser.add_argument("--seconds", type=float, default=600, help="CPU time to spend. The default is 600.")
    parser.add_argument("--work", type=Path, help="The work folder. The default is a new temporary folder.")
    parser.add_argument("--replay", type=Path, help="Run only this saved input.")
    arguments = parser.parse_args()
    saved = arguments.replay and arguments.replay.read_bytes()
    work = (arguments.work or Path(tempfile.mkdtemp(prefix="fuzz-"))).absolute() / arguments.target
    (work / "files").mkdir(parents=True, exist_ok=True)
    print(f"working in {work}", flush=True)
    os.chdir(work / "files")
    logging.disable()
    if arguments.replay:
        run_once(TARGETS[arguments.target], saved)
    else:
        fuzz(arguments.target, arguments.seconds, work)


if __name__ == "__main__":
    main()
