"""A program that follows the manual of the last release keeps working, apart from the breaks in CHANGELOG.md."""

import inspect
import re
import shlex

import pytest
from released_files import write_documented_inputs
from released_interface import describe_commands, describe_functions
from support import ROOT, read_json, shell

RELEASE = "fbc838e"
INTERFACE = read_json(ROOT / "tests" / "fixtures" / RELEASE / "interface.json")
EXAMPLE = re.compile(r"^```(bash|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# By option or parameter: the released default, and today's.
NEW_DEFAULTS = {"--refit": (True, None), "--no-refit": (True, None), "refit": ("True", "None")}
NEW_DEFAULTS |= {"--augment": (True, None), "--no-augment": (True, None), "augment": ("True", "None")}
NEW_DEFAULTS |= {"model": ("None", "()")}  # both mean the default model


def keeps_default(name, released, ours):
    return (ours or None) == (released or None) or NEW_DEFAULTS.get(name) == (released, ours)


def is_narrower(ours, released):
    """Whether an option's type refuses a value that it accepted."""
    if "choices" in ours and not set(released.get("choices", [None])) <= set(ours["choices"]):
        return True
    for limit, sign in (("min", 1), ("max", -1)):
        if ours.get(limit) is not None and (released.get(limit) is None or sign * (ours[limit] - released[limit]) > 0):
            return True
    return False


def test_released_commands_and_options_are_accepted():
    commands = describe_commands()
    assert sum(map(len, INTERFACE["commands"].values())) > 300
    for name, released_options in INTERFACE["commands"].items():
        options = commands[name]
        for flag, released in released_options.items():
            assert flag in options, (name, flag)
            ours = options[flag]
            assert keeps_default(flag, released["default"], ours["default"]), (name, flag)
            assert (ours["is_flag"], ours["nargs"]) == (released["is_flag"], released["nargs"]), (name, flag)
            assert ours["multiple"] or not released["multiple"], (name, flag)
            assert released["envvar"] in (None, ours["envvar"]), (name, flag)
            assert not is_narrower(ours["type"], released["type"]), (name, flag)
        assert not [flag for flag, option in options.items() if option["required"]], name


def test_released_python_signatures_are_accepted():
    functions = describe_functions()
    assert "Model.embed_all" in INTERFACE["functions"]
    for name, released in INTERFACE["functions"].items():
        ours = functions[name]
        positional = [parameter for parameter in released if parameter[1] not in ("KEYWORD_ONLY", "VAR_KEYWORD")]
        assert [p[:2] for p in ours[: len(positional)]] == [p[:2] for p in positional], name
        defaults, released_defaults = ({p[0]: p[2] for p in parameters} for parameters in (ours, released))
        assert all(keeps_default(key, value, defaults[key]) for key, value in released_defaults.items()), name
        added = [default for key, default in defaults.items() if key not in [*released_defaults, "options"]]
        assert repr(inspect.Parameter.empty) not in added, name


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The released scripts and manual."""
    folder = tmp_path_factory.mktemp("released")
    shell("git", "archive", "--output", folder / "release.tar", RELEASE, ":!pyparaling", ":!tests", cwd=ROOT)
    shell("tar", "xf", "release.tar", cwd=folder)
    return folder


@pytest.mark.slow
def test_released_scripts_keep_their_options_and_stages(source):
    scripts = sorted(path for pattern in ("egs/*/run", "steps/*", "local/*") for path in source.glob(f"{pattern}.sh"))
    assert len(scripts) == 23
    for script in scripts:
        helps = (shell(path, "--help").out for path in (ROOT / script.relative_to(source), script))
        ours, released = (set(re.findall(r"^  (--[a-z0-9-]+|\d+) ", text, re.MULTILINE)) for text in helps)
        assert released <= ours, script


@pytest.mark.slow
def test_released_examples_run(source, cli, tmp_path, monkeypatch):
    """test_docs.py runs the pages whose examples are still the same."""
    todays = [EXAMPLE.findall(page.read_text("utf-8")) for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    for page in ("README.md", "docs/your-corpus.md", "docs/python.md", "docs/summaries.md"):
        examples = EXAMPLE.findall((source / page).read_text("utf-8"))
        assert examples, page
        if examples in todays:
            continue
        write_documented_inputs(tmp_path / page)
        monkeypatch.chdir(tmp_path / page)
        for language, code in examples:
            if language == "python":
                exec(code, {})
            else:
                for line in code.splitlines():
                    cli(*shlex.split(line, comments=True)[1:])
