"""TextGrids, and the alignments of other tools. Praat and Kaldi's binaries are the oracles."""

import gzip
from pathlib import Path

import kaldiio
import numpy as np
import parselmouth
import pytest
from parselmouth.praat import call
from support import shell, voice, write_table, write_wav

from pyparaling import read_ark
from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.hmm.targets import are_transition_ids, read_targets
from pyparaling.hmm.textgrid_folder import read_textgrids, textgrid_names
from pyparaling.io.textgrids import Interval, read_tiers, write_tiers
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import Jobs

HEADER = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
SHORT = HEADER + '0\n2\n<exists>\n1\n"IntervalTier"\n"phones"\n0\n2\n2\n0\n1\n"é"\n1\n2\n"b"\n'


def as_praat_reads(path):
    grid = parselmouth.read(str(path))
    fields = ("start time", "end time", "label")
    numbers = range(1, call(grid, "Get number of intervals", 1) + 1)
    intervals = [Interval(*(call(grid, f"Get {field} of interval", 1, n) for field in fields)) for n in numbers]
    return [interval for interval in intervals if interval.label and interval.start < interval.end]


@pytest.mark.parametrize("kind", ["text", "short text", "chronological text", "binary"])
@pytest.mark.parametrize("label", ["a", 'say "ő" ! 1\nitem [2]: 😀'])
def test_every_format_that_praat_writes_is_read(tmp_path, kind, label):
    grid = call("Create TextGrid", 0, 2, "phones bell words", "bell")
    for time in (1e-5, 1.5):
        call(grid, "Insert boundary", 1, time)
    call(grid, "Set interval text", 1, 2, label)
    call(grid, "Insert point", 2, 1, "ding")
    call(grid, "Set interval text", 3, 1, "w")
    call(grid, f"Save as {kind} file", str(tmp_path / "a.TextGrid"))
    assert read_tiers(tmp_path / "a.TextGrid") == {"phones": [(1e-5, 1.5, label)], "words": [(0, 2, "w")]}


@pytest.mark.parametrize(
    "data",
    [
        SHORT.encode("latin-1"),
        SHORT.encode("utf-8-sig"),
        SHORT.replace("\n", "\r").encode(),
        SHORT.replace('"é"\n1\n2', '"é" ! "3" 4\n1 2').rstrip().encode(),
        SHORT.replace('"é"\n1\n', '"é"\n0.99\n').encode(),
        SHORT.replace('2\n0\n1\n"é"', '3\n0\n1\n"é"\n2\n2\n"empty"').encode(),
        SHORT.replace('1\n2\n"b"', '1\n2.004\n"b"').encode(),
        SHORT.replace(HEADER, 'File type = "ooTextFile short"\n"TextGrid"\n').encode(),
    ],
    ids=["latin-1", "bom", "cr", "comments", "overlap", "no duration", "past the end", "old header"],
)
def test_irregular_textgrids_are_read_as_praat_reads_them(tmp_path, data):
    (tmp_path / "a.TextGrid").write_bytes(data)
    assert read_tiers(tmp_path / "a.TextGrid")["phones"] == as_praat_reads(tmp_path / "a.TextGrid")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SHORT[:-4], "cut short"),
        (SHORT[:-8], "cut short"),
        (SHORT.replace("TextGrid", "Pitch 1"), "header"),
        (SHORT.replace('"b"', "3"), "3 stands where text"),
        (SHORT.replace('2\n"b"', '1e999\n"b"'), "inf stands where a number"),
    ],
)
def test_a_damaged_textgrid_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.TextGrid").write_text(text, "utf-8")
    with pytest.raises(InputError, match=cause):
        read_tiers(tmp_path / "a.TextGrid")


def test_tiers_of_one_name_are_all_kept(tmp_path):
    (tmp_path / "a.TextGrid").write_text(HEADER + "0 1 <exists> 3\n" + '"IntervalTier" "a" 0 1 1 0 1 "x"\n' * 3)
    assert list(read_tiers(tmp_path / "a.TextGrid")) == ["a", "a_2", "a_3"]


def write_grid(path, label, tier="phones", seconds=0.5):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_tiers(path, {"words": [Interval(0, seconds, "word")], tier: [Interval(0, seconds, label)]}, seconds)


@pytest.mark.parametrize("tier", ["phones", "anna - phone", "MAU", "Phonemes"])
def test_a_relative_folder_of_textgrids_gives_targets(tmp_path, monkeypatch, tier):
    monkeypatch.chdir(tmp_path)
    write_grid(Path("grids/anna/a.TextGrid"), "x", tier)
    clips = [Clip("u", Audio(str(write_wav(tmp_path / "a.wav"))))]
    targets = read_targets(Path("grids"), clips, 10, Jobs(1))
    assert (targets.hmm.phones, len(targets.states["u"])) == (("SIL", "x"), 48)


@pytest.mark.parametrize(
    "cases",
    [
        [("data/corpus/a", "/data/corpus/a.wav", "a"), ("data/other/b%20%C3%A9", "/data/other/b é.wav", "b é")],
        [("../wav/a", "/data/lists/../wav/a.wav", "a")],
        [("data/anna/a", "/data/anna/a.wav", "anna/a"), ("data/ben/a", "/data/ben/a.wav", "ben/a")],
        [("a", "/data/a.wav", "a"), ("ben/a", "/data/ben/a.wav", "ben/a")],
        [("d/a.wav", "/d/a.wav", "a.wav"), ("d/a.flac", "/d/a.flac", "a.flac")],
        [("u1", "/data/a.wav", "u1"), ("x/../../y", "/data/b.wav", "x%2F..%2F..%2Fy")],
        [("语" * 30, "/data/a.wav", "语" * 30)],
        [("a", "/data/b.wav", "a"), ("data/a", "/data/a.wav", "data%2Fa")],
    ],
)
def test_textgrids_are_named_after_audio_or_id_and_are_found_again(tmp_path, cases):
    clips = [Clip(key, Audio(source)) for key, source, _ in cases]
    names = textgrid_names(clips)
    assert names == {key: f"{name}.TextGrid" for key, _, name in cases}
    for key, name in names.items():
        write_grid(tmp_path / name, key)
    assert read_textgrids(tmp_path, clips) == {key: [(0, 0.5, key)] for key in names}


def test_a_textgrid_is_not_given_to_a_namesake_of_its_audio(tmp_path):
    clips = [Clip(name, Audio(f"/data/{name}/a.wav")) for name in ("anna", "ben")]
    write_grid(tmp_path / "anna" / "a.TextGrid", "x")
    assert list(read_textgrids(tmp_path, clips)) == ["anna"]
    with pytest.raises(InputError, match="could belong to"):
        read_textgrids(tmp_path / "anna", clips)


@pytest.mark.parametrize("key", ["a", "segment"])
def test_a_recordings_textgrid_is_cut_to_the_segment(tmp_path, key):
    write_tiers(tmp_path / "a.TextGrid", {"phones": [Interval(0, 4, "x"), Interval(4, 9, "y")]}, 9)
    assert read_textgrids(tmp_path, [Clip(key, Audio("/a.wav", 3, 5))]) == {key: [(0, 1, "x"), (1, 2, "y")]}


def test_align_names_textgrids_after_audio_with_absolute_paths(cli, tmp_path):
    rows = [{"file": write_wav(tmp_path / "corpus" / "a b.wav", voice(2)), "text": "yes,no & so"}]
    table = write_table(tmp_path / "lists" / "t.csv", rows)
    cli("align", "--model", "hybrid-v1", "--textgrids", table, tmp_path / "ali")
    (grid,) = (tmp_path / "ali" / "textgrids").iterdir()
    assert grid.name == "a b.TextGrid"
    assert [word.label for word in as_praat_reads(grid)] == ["yes", "no", "&", "so"]


def topology(kind):
    """Phone 1 is silence, and phones 2 to 9 are speech, as Kaldi's gen_topo.pl and its chain version lay them out."""

    def entry(phones, arcs):
        states = (
            f"<State> {state} {pdfs(state)} "
            + " ".join(f"<Transition> {to} {1 / len(ends)}" for to in ends)
            + " </State>"
            for state, ends in enumerate(arcs)
        )
        end = f"<State> {len(arcs)} </State>"
        return f"<TopologyEntry> <ForPhones> {phones} </ForPhones> {' '.join(states)} {end} </TopologyEntry>"

    def pdfs(state):
        return "<ForwardPdfClass> 0 <SelfLoopPdfClass> 1" if kind == "chain" else f"<PdfClass> {state}"

    speech = [(0, 1)] if kind == "chain" else [(0, 1), (1, 2), (2, 3)]
    silence = [(0, 1, 2, 3), *[(1, 2, 3, 4)] * 3, (4, 5)] if kind == "standard" else speech
    return f"<Topology> {entry('2 3 4 5 6 7 8 9', speech)} {entry('1', silence)} </Topology>\n"


@pytest.mark.parametrize("kind", ["standard", "three states", "chain"])
@pytest.mark.parametrize("reorder", ["true", "false"])
def test_transition_ids_are_refused_and_pdf_ids_are_not(program, refused, tmp_path, kind, reorder):
    program("ali-to-pdf")
    random, keys = np.random.default_rng(0), [f"u{number}" for number in range(8)]
    features = {key: random.normal(size=(random.integers(80, 300), 2)).astype(np.float32) for key in keys}
    kaldiio.save_ark(str(tmp_path / "feats.ark"), features)
    (tmp_path / "topo").write_text(topology(kind))
    (tmp_path / "L.txt").write_text("".join(f"0 0 {phone} {phone}\n" for phone in range(1, 10)) + "0\n")
    (tmp_path / "text").write_text("".join(f"{key} {' '.join(map(str, random.permutation(9) + 1))}\n" for key in keys))
    script = f"""
        fstcompile L.txt | fstarcsort --sort_type=olabel >L.fst
        gmm-init-mono topo 2 final.mdl tree
        compile-train-graphs --reorder={reorder} tree final.mdl L.fst ark:text ark:graphs
        align-equal-compiled ark:graphs ark:feats.ark 'ark:| gzip >ali.1.gz'
        ali-to-pdf final.mdl 'ark:gunzip -c ali.*.gz |' ark:pdfs.ark
        ali-to-phones --ctm-output final.mdl 'ark:gunzip -c ali.*.gz |' phones.ctm
    """
    shell("bash", "-eo", "pipefail", "-c", script, cwd=tmp_path)
    table = write_table(tmp_path / "t.csv", [{"id": key, "file": f"{key}.wav"} for key in keys])
    (tmp_path / "ali.ark").write_bytes(gzip.decompress((tmp_path / "ali.1.gz").read_bytes()))
    for name, command in {
        "ali.1.gz": "ali-to-pdf",
        "ali.ark": "ali-to-pdf",
        ".": "ali-to-pdf",
        "phones.ctm": "int2sym",
    }.items():
        assert command in refused("train", "hybrid", table, tmp_path / name, tmp_path / "out")
    pdfs = read_ark(tmp_path / "pdfs.ark")
    targets = read_targets(tmp_path / "pdfs.ark", [Clip(key, Audio("a.wav")) for key in keys], 10, Jobs(1))
    np.testing.assert_equal(targets.states, pdfs)
    # Pdf 0 settles the question at once, so the decision is also checked without it.
    without_zero = [ids[ids > 0] for ids in pdfs.values()]
    assert not any(are_transition_ids(some) for some in [without_zero, *([ids] for ids in without_zero)])


def test_random_pdf_ids_are_never_taken_for_transition_ids():
    random = np.random.default_rng(0)
    for _ in range(500):
        states = (3 * random.integers(1, 40, (random.integers(10, 60), 1)) + np.arange(3)).ravel()
        ids = states if random.random() < 0.5 else 1 + random.permutation(120)[states]
        assert not are_transition_ids([np.repeat(ids, random.geometric(random.uniform(0.2, 0.95), len(ids)))])


def test_pdf_ids_that_kaldiio_wrote_as_text_are_read(tmp_path):
    kaldiio.save_ark(str(tmp_path / "a.ark"), {"u": np.array([0, 0, 7], np.int32)}, text=True)
    assert read_targets(tmp_path / "a.ark", [Clip("u", Audio("a.wav"))], 10, Jobs(1)).count == 8
