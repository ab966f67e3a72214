"""However people write down their speakers and splits, a score is of unseen speakers. All vectors are synthetic."""

import kaldiio
import numpy as np
import pytest
from support import kinds, read_json, read_rows, write_scored, write_table

from pyparaling.audio.types import Audio
from pyparaling.cli import main
from pyparaling.data.clips import Clip
from pyparaling.data.corpora import load_corpora
from pyparaling.data.labels import check_labels
from pyparaling.data.loading import load_data
from pyparaling.runtime.errors import InputError
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.plan import make_plan
from pyparaling.settings.common import DataOptions
from pyparaling.settings.scoring import ScoreSettings

SPEAKERS, EACH = 24, 6
COLUMNS = ["speaker", "Speaker ID", "speaker_id", "spk", "SubjectID", "participant", "patient", "client_id", "who"]
NAMES = {
    "plain": lambda who, take: f"P{who}",
    "padded": lambda who, take: f"{who:03}" if take % 2 else str(who),
    "by a spreadsheet": lambda who, take: f"{who}.0" if take % 2 else str(who),
    "with a separator": lambda who, take: f"P-{who}" if take % 2 else f"P{who}",
    "visits": lambda who, take: f"P{who}_visit{take % 3}",
    "pre and post": lambda who, take: f"P{who} {'pre' if take % 2 else 'post'}",
    "numbered": lambda who, take: f"P{who}_{take % 2}",
    "some unknown": lambda who, take: f"P{who}" if take % 3 else "Unknown",
    "some blank": lambda who, take: f"P{who}" if take % 3 else "",
    "all unknown": lambda who, take: "#N/A",
}
# The names of the files, and the file of each clip. The last three have the same people in several files.
DIVISIONS = {
    "one": (["all"], lambda who, take: 0),
    "sites": (["north", "south"], lambda who, take: who % 2),
    "splits": (["train", "devel", "test"], lambda who, take: who % 3),
    "named splits": (["my_train", "my_test"], lambda who, take: who % 2),
    "visits": (["spring", "autumn"], lambda who, take: take % 2),
    "leaking splits": (["train", "test"], lambda who, take: take // 3),
    "leaking visits": (["spring", "train", "test"], lambda who, take: take % 3),
}


def write_data(path, rows, vectors, as_kaldi=False):
    """DATA and VECTORS for `evaluate`. A row has an id, a speaker in some column, and a label."""
    if as_kaldi:
        path.mkdir(parents=True)
        columns = {"wav.scp": [f"{row['id']}.wav" for row in rows], "utt2label": [row["label"] for row in rows]}
        columns["utt2spk"] = [list(row.values())[1].replace(" ", "_") or row["id"] for row in rows]
        for name, cells in columns.items():
            (path / name).write_text("".join(f"{row['id']} {cell}\n" for row, cell in zip(rows, cells, strict=True)))
    else:
        path = write_table(path.with_suffix(".csv"), [{"file": f"{row['id']}.wav"} | row for row in rows])
    scp = path.with_suffix(".scp")
    kaldiio.save_ark(str(scp.with_suffix(".ark")), {row["id"]: vectors[row["id"]] for row in rows}, str(scp))
    return [path, scp]


def people(seed):
    """Each speaker is easy to recognise, and has a random label. So any leak scores far above chance."""
    random = np.random.default_rng(seed)
    voices, labels = random.normal(size=(SPEAKERS, 60)), random.permutation(SPEAKERS) % 2
    places = list(np.ndindex(SPEAKERS, EACH))
    return {f"u{who}x{take}": np.float32(voices[who] + random.normal(0, 0.3, 60)) for who, take in places}, labels


@pytest.mark.slow
def test_random_labels_end_at_chance_or_in_a_refusal(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("pyparaling.report.figures.result_figures", lambda findings: ())  # most of a small run's time
    scores, refusals = [], 0
    for seed, (naming, division) in enumerate((n, d) for n in NAMES for d in DIVISIONS):
        (vectors, labels), random, folder = people(seed), np.random.default_rng(seed), tmp_path / str(seed)
        (names, file_of), column, as_kaldi = DIVISIONS[division], random.choice(COLUMNS), random.random() < 0.3
        arguments = []
        for number, name in enumerate(names):
            places = [place for place in np.ndindex(SPEAKERS, EACH) if file_of(*place) == number]
            rows = [{"id": "u{}x{}".format(*p), column: NAMES[naming](*p), "label": labels[p[0]]} for p in places]
            arguments += write_data(folder / name, rows, vectors, as_kaldi)
        status = main(["evaluate", "--no-audit", *map(str, arguments), str(folder / "out")])
        case, said = (naming, division, column, as_kaldi), capsys.readouterr()
        if status:
            assert "speaker" in said.err.splitlines()[-1] or "split" in said.err.splitlines()[-1], case
            refusals += 1
            continue
        results = read_json(folder / "out/results.json")
        if results["speaker_independent"]:
            assert results["uar"] < 90, case
            scores.append((results["uar"], "), above chance" in said.out or "s, above chance" in said.out))
        else:  # only the user's own splits without speakers are taken on trust, and the verdict then claims nothing
            assert "split" in division and "on unseen speakers" not in said.out, case
            assert "unknown" in naming or "blank" in naming or (column == "who" and not as_kaldi), case
    assert len(scores) >= 20 and refusals >= 20
    assert abs(np.mean(scores, axis=0)[0] - 50) < 5 and np.mean(scores, axis=0)[1] <= 0.05


def table_of(column="speaker", name=NAMES["plain"], **more):
    vectors, labels = people(0)
    rows = [
        {"id": f"u{who}x{take}", column: name(who, take), "label": labels[who]}
        | {key: value(who, take) for key, value in more.items()}
        for who, take in np.ndindex(SPEAKERS, EACH)
    ]
    return rows, vectors


@pytest.mark.parametrize("column", COLUMNS[:-1])
def test_the_usual_names_of_the_column_are_read(column, tmp_path):
    table, _ = write_data(tmp_path / "t", *table_of(column))
    assert len({clip.speaker for clip in load_data(table)}) == SPEAKERS


def test_a_column_that_is_the_label_or_an_answer_names_no_speakers(tmp_path):
    rows = [{"file": f"{n}.wav", "patient": "yes" if n % 2 else "no", "subject": n % 3} for n in range(6)]
    clips = load_data(write_table(tmp_path / "t.csv", rows), DataOptions(columns={"label": "subject"}))
    assert {clip.speaker for clip in clips} == {None}


def test_without_speakers_each_remedy_works(cli, refused, tmp_path):
    command = ["evaluate", "--no-audit", *write_data(tmp_path / "t", *table_of("who")), tmp_path / "out"]
    message = refused(*command)
    assert all(remedy in message for remedy in ("--speaker-column (the columns are file, id, who", "--same-speakers"))
    assert "on unseen speakers" in cli(*command, "--speaker-column", "who").out
    assert read_json(tmp_path / "out/results.json")["uar"] < 70
    for options in ([], ["--speaker-column", "who"]):
        assert "whose speakers may be in training" in cli(*command, "--same-speakers", *options).out
        results = read_json(tmp_path / "out/results.json")
        assert results["uar"] > 95 and not results["speaker_independent"] and results["bootstrap"]["over"] == "clips"


@pytest.mark.parametrize("as_kaldi", [False, True])
def test_each_file_may_be_another_person(as_kaldi, tmp_path):
    data, _ = write_data(tmp_path / "t", *table_of("who", lambda who, take: ""), as_kaldi)
    assert {clip.speaker for clip in load_data(data)} == {None}
    assert len({clip.speaker for clip in load_data(data, DataOptions(columns={"speaker": "file"}))}) == SPEAKERS * EACH


@pytest.mark.parametrize(
    "unknown", ["Unknown", "NA", "#N/A", "n/a", "<unk>", "?", "-", "NaN", "-1", "unknown_speaker", ""]
)
def test_a_placeholder_is_no_speaker(unknown, refused, tmp_path):
    data = write_data(tmp_path / "t", *table_of(name=lambda who, take: f"P{who}" if take else unknown))
    assert "24 of 144 labelled clips have a blank or unknown speaker" in refused("evaluate", *data, tmp_path / "out")


def test_one_speaker_needs_same_speakers(refused, tmp_path):
    data = write_data(tmp_path / "t", *table_of(name=lambda who, take: "me"))
    assert "one speaker, me" in refused("evaluate", *data, tmp_path / "out")


@pytest.mark.parametrize(
    ("names", "by_column", "as_kaldi"),
    [
        (["train", "test"], True, False),
        (["a", "b"], True, False),
        (["train", "devel"], False, False),
        (["train/labels", "test/labels"], False, False),
        (["data/train", "data/test"], False, True),
    ],
)
def test_separate_tables_and_directories_are_the_users_split(names, by_column, as_kaldi, cli, tmp_path):
    rows, vectors = table_of(**{"split": lambda who, take: ("train", "test")[who > 15]} if by_column else {})
    arguments = [
        write_data(tmp_path / n, own, vectors, as_kaldi) for n, own in zip(names, (rows[:96], rows[96:]), strict=True)
    ]
    cli("evaluate", "--no-audit", *arguments[0], *arguments[1], tmp_path / "out")
    results = read_json(tmp_path / "out/results.json")
    assert (results["protocol"][:8], results["data"]["scored"], results["speaker_independent"]) == (
        "train to",
        48,
        True,
    )
    assert {row["speaker"] for row in read_rows(tmp_path / "out/predictions.csv")} == {f"P{n}" for n in range(16, 24)}


def test_with_a_blind_test_table_dev_is_scored_and_test_is_predicted(cli, refused, tmp_path):
    rows, vectors = table_of()

    def command(blind):
        parts = {"train": rows[:72], "devel": rows[72:120], "test": [row | {"label": blind} for row in rows[120:]]}
        data = [write_data(tmp_path / name, own, vectors) for name, own in parts.items()]
        return (
            "fit",
            "--no-audit",
            *(f"--vectors={scp}" for _, scp in data),
            *(own[0] for own in data),
            tmp_path / "out",
        )

    cli(*command("?"))
    results = read_json(tmp_path / "out/results.json")
    assert (results["data"]["scored"], results["stored_model"]) == (48, "refitted")
    assert len(read_rows(tmp_path / "out/submission.csv")) == 24
    assert "--map '-1='" in refused(*command(-1))


@pytest.mark.parametrize("names", [("valence", "devices"), ("test_a", "test_b"), ("train_en", "train_de")])
def test_corpora_are_not_taken_for_splits(names, tmp_path):
    rows, vectors = table_of()
    tables = [write_data(tmp_path / name, rows[n::2], vectors)[0] for n, name in enumerate(names)]
    assert {(clip.corpus, clip.split) for clip in load_corpora(tables, DataOptions())} == {(n, None) for n in names}


@pytest.mark.parametrize(("cells", "splits"), [(("Train", "Test"), {"train", "test"}), (("A", "B"), {None})])
def test_a_column_called_partition_is_read_if_it_names_splits(cells, splits, tmp_path):
    table, _ = write_data(tmp_path / "t", *table_of(partition=lambda who, take: cells[who % 2]))
    assert {clip.split for clip in load_data(table)} == splits


def test_visits_with_the_same_people_on_both_sides_are_refused(cli, refused, tmp_path):
    rows, vectors = table_of(split=lambda who, take: ("train", "test")[(who + take) % 2])
    visits = [path for n in (0, 1) for path in write_data(tmp_path / f"visit{n}", rows[n::2], vectors)]
    assert "is in both training and test" in refused("evaluate", *visits, tmp_path / "out")
    assert "keep each person in one corpus" in refused("evaluate", "--cross-corpus", *visits, tmp_path / "out")
    assert "whose speakers may be in training" in cli("evaluate", "--same-speakers", *visits, tmp_path / "out").out


def test_four_people_in_four_visits_are_four(cli, tmp_path):
    rows, vectors = table_of()
    visits = [path for n in range(4) for path in write_data(tmp_path / f"visit{n}", rows[n:24:EACH], vectors)]
    cli("evaluate", "--no-audit", *visits, tmp_path / "out")
    results = read_json(tmp_path / "out/results.json")
    assert results["bootstrap"]["units"] == results["data"]["speakers"] == results["speaker_level"]["speakers"] == 4


def plan_of(names, files=None, labels=None):
    clips = [
        Clip(str(n), Audio(files[n] if files else f"{n}.wav", n, n + 1), name, str(labels[n] if labels else n // 2 % 2))
        for n, name in enumerate(names)
    ]
    return make_plan(Dataset.of(clips, False), ScoreSettings())


@pytest.mark.parametrize("name", ["P{}_visit{}", "P{}-Session {}", "P{}_{}", "P{}_T{}", "P{}v{}", "visit{1}_P{0}"])
def test_visits_in_the_names_are_kept_together_and_named(name):
    shown = plan_of([name.format(who, visit) for who in range(8) for visit in (1, 2)]).shown
    assert len(set(shown.units)) == 8 and shown.speaker_independent
    assert [(own.kind, "may be one person" in own.message) for own in shown.warnings] == [("similar_names", True)]


@pytest.mark.parametrize("name", ["site{1}_{0}", "{1}{0:02}", "Ohm{1}_s{0}", "x{0}_{1}{1}{1}", "ward_rec{0}{1}"])
def test_different_people_with_similar_names_stay_apart(name):
    shown = plan_of([name.format(who, site) for who in range(1, 9) for site in (1, 2)]).shown
    assert len(set(shown.units)) == 16 and not shown.warnings


@pytest.mark.parametrize(
    ("pairs", "count"),
    [(["AB"] * 3, 6), ([("SPEAKER_00", "SPEAKER_01")] * 3, 6), (["AB", "AC", "AD"], 4), ([("ann", "bob")] * 3, 2)],
)
def test_a_diarisers_speakers_belong_to_their_recording(pairs, count):
    names = [name for pair in pairs for name in pair for _ in range(2)]
    shown = plan_of(names, [f"calls/{n // 4}.wav" for n in range(12)], [0, 1] * 6).shown
    assert shown.speakers == count
    assert ("speakers_of_recordings" in [own.kind for own in shown.warnings]) == (count == 6)


def test_prefixed_ids_beside_another_corpus_are_no_copies(cli, tmp_path):
    rows, vectors = table_of()
    other = [
        {"id": f"b-{row['id']}", "speaker": f"b-{row['speaker']}", "label": n // 6 % 2} for n, row in enumerate(rows)
    ]
    vectors |= {f"b-{key}": vector for key, vector in people(1)[0].items()}
    first, second = (write_data(tmp_path / n, own, vectors, True) for n, own in (("a", rows), ("b", other)))
    (second[0] / "utt2uniq").write_text("".join(f"b-{row['id']} {row['id']}\n" for row in rows))
    cli("evaluate", "--no-audit", *first, *second, tmp_path / "out")
    results = read_json(tmp_path / "out/results.json")
    assert (results["data"]["scored"], results["data"]["copies"], results["bootstrap"]["units"]) == (288, 0, 48)


def test_the_run_says_how_many_clips_are_copies(cli, tmp_path):
    rows, vectors = table_of(origin_recording=lambda who, take: who, augmented_copy=lambda who, take: take > 3)
    said = cli("evaluate", "--no-audit", *write_data(tmp_path / "t", rows, vectors), tmp_path / "out").out
    assert "48 are perturbed copies" in said


@pytest.mark.parametrize("labels", ["of clips", "of speakers", "values"])
@pytest.mark.parametrize("speakers", [9, 30])
def test_the_seed_changes_the_folds(labels, speakers):
    label = {"of clips": lambda n: n % 2, "of speakers": lambda n: n // 4 % 2, "values": lambda n: n // 4}[labels]
    clips = [Clip(str(n), Audio(f"{n}.wav"), f"s{n // 4}", str(label(n))) for n in range(4 * speakers)]

    def tested(seed):
        folds = make_plan(Dataset.of(clips, labels == "values"), ScoreSettings(seed=seed)).folds
        splits = [fold.outer for fold in folds] if speakers > 20 else [own for fold in folds for own in fold.inner]
        return {tuple(split.test) for split in splits}

    assert tested(0) == tested(0) != tested(1) != tested(2)


@pytest.mark.parametrize("label", ["NA", "#N/A", "-1", "-99", "nan"])
def test_a_small_class_that_looks_missing_stops_the_run(label, cli, refused, tmp_path):
    vectors, who = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) // 10
    labels = np.where(np.arange(60) % 5, np.arange(60) % 2, label)
    command = ["evaluate", "--no-audit", *write_scored(tmp_path, vectors, labels, who), tmp_path / "out"]
    assert f"--map '{label}='" in refused(*command)
    if label == "-1":
        for renamed, classes in (("-1=", ["0", "1"]), ("-1=-1", ["-1", "0", "1"])):
            cli(*command, "--map", renamed)
            assert read_json(tmp_path / "out/results.json")["classes"] == classes


@pytest.mark.parametrize(
    ("labels", "regression", "outcome"),
    [
        ([-1, 1, 1, 1, 1], False, ""),
        ([-2, -1, 0, 0, 0, 1, 1, 1, 2, 2], False, ""),
        ([-1, 0, 1], False, "warning"),
        (["NA", "EU", "AS"], False, "warning"),
        ([-1, -0.5, 0, 1], True, ""),
        ([-1, 20, 30, 40], True, "--map '-1='"),
        (["NA", 20, 30, 40], True, "--map 'NA='"),
        (range(11), False, "pass --regression if they are a scale, or list them in --classes"),
        (range(10), False, ""),
    ],
)
def test_only_doubtful_labels_stop_the_run(labels, regression, outcome, monkeypatch):

    clips, warned = [Clip(str(n), Audio(f"{n}.wav"), label=str(label)) for n, label in enumerate(labels)], []
    monkeypatch.setattr("pyparaling.data.labels.log.warning", lambda *message: warned.append(message))
    if outcome in ("", "warning"):
        check_labels(clips, DataOptions(), regression)
    else:
        with pytest.raises(InputError, match=outcome):
            check_labels(clips, DataOptions(), regression)
    check_labels(clips, DataOptions(classes=tuple(map(str, labels))), regression)
    assert len(warned) == (outcome == "warning")


@pytest.mark.parametrize(("usual", "far"), [(range(21, 36), ["1234"]), (range(1, 6), ["-99"] * 2), (range(1, 6), [])])
def test_labels_far_outside_all_others_are_named(usual, far, evaluate):
    labels = [*far, *np.resize(usual, 40 - len(far))]
    vectors = np.random.default_rng(0).normal(size=(40, 4))
    results = evaluate(vectors, labels, np.arange(40) // 5, options=["--regression", "--no-audit"])
    assert ("outlying_labels" in kinds(results)) == bool(far)
    assert all(f"{label} (as in u00000)" in evaluate.said for label in far)
