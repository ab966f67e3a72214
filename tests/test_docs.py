"""The manual's examples, and installs outside the checkout."""

import os
import re
import shutil
import site
import sys

import pytest
from labelling import answer_page, write_calls
from released_files import write_documented_inputs
from support import COMMAND, ROOT, read_json, read_rows, shell, write_table
from test_challenge import write_package

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("egs/*/*.md"))]
PAGES += sorted(ROOT.glob("pyparaling/models/*/*.md"))
FILE_NAME = re.compile(r"(?:#|//) (\w+\.\w+)\n")  # an example that starts with one is saved, for a later one to run
EXAMPLE = re.compile(r"^```(bash|python|js)\n(.*?)^```", re.MULTILINE | re.DOTALL)
USUAL_FIT = re.compile(r'pyparaling fit table.csv classifier\s|pyparaling.fit\("table.csv", "classifier"\)')


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / (target or page.name)
            assert path.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in (re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles), (
                page,
                anchor,
            )


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples") / "work"
    write_documented_inputs(folder)
    rows = [{"document": n // 5, "file": "long.wav", "start": n, "end": n + 0.6, "label": n % 2} for n in range(20)]
    write_table(folder / "sentences.csv", rows)
    visits = []
    for n, row in enumerate(read_rows(folder / "table.csv")):
        person, is_ill = n // 6, row["label"] == "low"
        visit = {"visit": 2 - is_ill, "sex": "fm"[person % 2], "age": 40 + person}
        ratings = {name: 50 * is_ill + (person + 1) * k for k, name in enumerate(("ann", "ben", "eva"))}
        visits.append(row | visit | {"diagnosis": "patient" if is_ill else "healthy"} | ratings)
    write_table(folder / "study.csv", visits)
    write_table(folder / "new_visits.csv", [{"file": "new.wav", "speaker": "new", "visit": 1}])
    return folder


@pytest.fixture
def work(inputs, tmp_path):
    """Each page starts with the inputs alone. A classifier is put aside, to be up to date for the next page's `fit`."""
    given = set(inputs.iterdir())
    yield inputs
    for path in set(inputs.iterdir()) - given:
        is_spare = path.name == "classifier" and not inputs.with_name("classifier").exists()
        path.rename((inputs.parent if is_spare else tmp_path) / path.name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, script, work, request):
    environment = os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    if page.name == "challenge.md":
        write_package(work)
        environment["PYPARALING_ROOT"] = str(ROOT)  # as path.sh sets it
    if page.name == "your-recordings.md":
        write_calls(work / "calls", request.getfixturevalue("emodb"))
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if USUAL_FIT.search(code) and (fitted := work.with_name("classifier")).exists():
            fitted.rename(work / "classifier")
        if name := FILE_NAME.match(code):
            (work / name[1]).write_text(code)
        else:
            run = shell if page == ROOT / "README.md" else script
            run(language, *["-e"] * (language == "bash"), "-c", code, cwd=work, env=environment)
        for name in re.findall(r"^pyparaling label .* (\S+)$", code, re.MULTILINE):
            answer_page(work / name)
    if page.name == "clinical.md":
        assert [row["speaker"] for row in read_rows(work / "decisions.csv")] == ["new"]
        assert read_json(work / "severity/results.json")["raters"]["unit"] == "visits"
        for name in re.findall(r"`((?:tables|figures)/\w+)", page.read_text("utf-8")):  # those three need more people
            assert [*work.glob(f"s*/{name}.*")] or name.endswith(("added_value", "visits", "features")), name
    if page.name == "deployment.md":
        (row,) = read_rows(shell(*COMMAND, "predict", "--precision=float32", "classifier", "new.wav", cwd=work).out)
        expected = pytest.approx({name: float(row[f"p_{name}"]) for name in ("low", "high")}, abs=0.01)
        assert read_json(work / "python.json") == expected
        assert read_json(work / "javascript.json") == expected


@pytest.mark.slow
def test_a_wheel_built_from_git_fits_and_predicts_outside_the_checkout(emodb, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    copy = tmp_path / "copy"
    shutil.copytree(ROOT / "pyparaling", copy / "pyparaling", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m copy"):
        shell("git", *command.split(), cwd=copy)
    shell(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{copy.as_uri()}")
    (package,) = tmp_path.glob("*.whl")
    # The new environment borrows the dependencies, but not the editable install, of this one.
    shell(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    shell(sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install", "--no-deps", package)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
    shutil.rmtree(copy)
    where = shell(tmp_path / "env/bin/python", "-c", "import pyparaling; print(pyparaling.__file__)", cwd=tmp_path)
    assert where.out.startswith(str(tmp_path))
    rows = [{"file": path, "speaker": path.name[:2], "label": path.name[5]} for path in emodb[1::3]]
    command = tmp_path / "env/bin/pyparaling"
    shell(command, "fit", "--no-controls", "--no-augment", write_table(tmp_path / "t.csv", rows), "c", cwd=tmp_path)
    assert read_json(tmp_path / "c/results.json")["uar"] > 50
    assert read_rows(shell(command, "predict", "c", emodb[2], cwd=tmp_path).out)[0]["label"] == emodb[2].name[5]
    assert "Kept" in shell(command, "summarize", "run", "default", emodb[0], "s", cwd=tmp_path).out
