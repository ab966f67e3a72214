"""What all recipes share: options, copies of a recipe, and stages that refuse stale input."""

import os
import re
import shutil
import sys

import pytest
from support import ROOT, read_json, read_rows, shell, write_table, write_tones

RECIPES = sorted((ROOT / "egs").glob("*/run.sh"))


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.parent.name)
def test_help_lists_the_stages_from_any_directory(path, tmp_path):
    said = shell(path, "--help", cwd=tmp_path).out
    assert re.search(r"--stop-stage .*--nj .*Stages:\n  1  \w", said, re.DOTALL)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--stage", "5"], "stage 4 makes"),
        (["--stag", "1"], "unknown option --stag"),
        (["--PATH=x"], "unknown option --PATH"),
        (["--stage"], "--stage needs a value"),
        (["--stage", "x[$(touch ran)]"], "whole number"),
        (["--stage", "40"], "no stage 40"),
        (["stray"], "stray"),
        (["--force", "yes"], "true or false"),
    ],
)
def test_a_wrong_stage_or_option_is_named(tmp_path, options, cause):
    (line,) = shell(ROOT / "egs/demo/run.sh", "--work", "a b", *options, status=1, cwd=tmp_path).err.splitlines()
    assert cause in line
    assert not (tmp_path / "ran").exists()


def test_a_recipe_passes_its_options_and_the_users_variables_to_commands(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/pyparaling").write_text('#!/bin/sh\necho "force=$PYPARALING_FORCE nj=$PYPARALING_NJ"\n')
    (tmp_path / "bin/pyparaling").chmod(0o755)
    command = [ROOT / "egs/demo/run.sh", "--work", tmp_path, "--stop-stage", 1]
    environment = os.environ | {"PYPARALING_ENV": str(tmp_path), "PYPARALING_NJ": "7"}
    for options, expected in (
        ([], "force= nj=7"),
        (["--force"], "force=true nj=7"),
        (["--force", "--nj", 3], "force=true nj=3"),
        (["--force", "false"], "force= nj=3"),
    ):
        assert shell(*command, *options, env=environment).out.splitlines()[-3:] == [expected] * 3


def test_every_environment_variable_is_documented():
    used = shell("git", "grep", "-ohIE", "PYPARALING_[A-Z0-9_]+", "--", ":!*.md", cwd=ROOT).out.split()
    assert set(used) == set(re.findall(r"^\| `(PYPARALING_\w+)`", (ROOT / "docs/recipes.md").read_text(), re.MULTILINE))


def copy_of(name, folder):
    return shutil.copytree(ROOT / "egs" / name, folder, ignore=shutil.ignore_patterns("data", "exp", "downloads"))


def test_a_copy_of_any_recipe_finds_the_checkout_or_says_how(tmp_path):
    bare = {"PATH": "/usr/bin:/bin"}
    assert len({path.with_name("path.sh").read_text() for path in RECIPES}) == 1
    for path in RECIPES:
        script = copy_of(path.parent.name, tmp_path / f"my {path.parent.name}") / "run.sh"
        said = shell(script, "--help", env=bare | {"PYPARALING_ROOT": str(ROOT)}).out
        assert f"[default: {script.parent}/conf]" in said
    (line,) = shell(script, "--help", status=1, env=bare).err.splitlines()
    assert "PYPARALING_ROOT" in line
    shell(script, "--help", env={"PATH": f"{sys.prefix}/bin:{bare['PATH']}", "PYTHONPATH": str(ROOT)})


@pytest.fixture
def dry_template(tmp_path):
    """Run a copy of the template with a `pyparaling` that only prints its arguments and makes the outputs."""
    project = copy_of("template", tmp_path / "my study")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/pyparaling").write_text(
        '#!/bin/bash\necho "ran $*"\n[[ ! -e broken ]] || exit 1\n'
        'for word; do case $word in */exp/* | */data/*) mkdir -p "$word" ;; esac; done\n'
    )
    (tmp_path / "bin/pyparaling").chmod(0o755)
    for name in ("table.csv", "asr.csv"):
        (project / name).write_text("file\n")
    environment = os.environ | {"PYPARALING_ENV": str(tmp_path), "PYPARALING_ROOT": str(ROOT)}

    def run(*options, cwd=project, **expected):
        return shell(project / "run.sh", *options, cwd=cwd, env=environment, **expected)

    run("--table", "table.csv", "--asr-data", "asr.csv")
    return run, project


def test_without_transcribed_speech_the_template_compares_with_the_shipped_x_vectors(dry_template):
    run, _ = dry_template
    said = run("--asr-data=", "--xvectors").out
    assert "ran embed --model xvector-v1 --layers all" in said and "ran train" not in said


def test_a_work_folder_remembers_its_options_from_any_directory(dry_template, tmp_path):
    run, project = dry_template
    for cwd in (project, tmp_path, project):
        said = run("--stage", 4, cwd=cwd).out
        assert "Options of the last run: --asr-data" in said and f"ran fit --model {project}/exp/hybrid" in said
    assert "ran fit --model compact-v2" in run("--asr-data=").out
    assert "ran fit --model compact-v2" in run("--stage", 4).out


def test_the_template_obeys_its_conf_unless_the_user_gives_the_same_option(dry_template):
    run, project = dry_template

    def ran(command, *options):
        said = run("--asr-data=", *options)
        ran.err = said.err
        return [line.replace(f"{project}/", "") for line in said.out.splitlines() if line.startswith(f"ran {command}")]

    (project / "conf/score.conf").write_text("--balance=weights\n")
    (project / "conf/fit.conf").write_text("\ufeff--model fbank\r\n--model=hybrid-v1  # both\r\n--balance=downsample")
    (fit,) = ran("fit")
    assert fit.split()[4:] == ["--balance=weights", "--model=fbank", "--model=hybrid-v1", "--balance=downsample"]
    assert [line.split()[3] for line in ran("embed", "--study")][:2] == ["fbank", "hybrid-v1"]
    (fit,) = ran("fit", "--model", "a,b", "--model", "c")
    assert re.findall(r"--model[ =](\S+)", fit) == ["a", "b", "c"] and "overrules --model=fbank" in ran.err
    (project / "conf/fit.conf").write_text("--init=emotion-v1\n")
    assert "--model" not in ran("fit", "--model=")[0]
    assert "--require-labels" in ran("prepare")[0]
    (project / "conf/fit.conf").write_text("--label-column=age,sex\n")
    assert "--require-labels" not in ran("prepare")[0]


def test_the_template_refuses_data_without_labels_in_its_first_stage(script, tmp_path):
    write_tones(tmp_path / "audio", speakers=1)
    said = script(ROOT / "egs/template/run.sh", "--work", tmp_path, "--table", tmp_path / "audio", status=1)
    assert "no clip has a label; pass a --pattern" in said.err and "Stopped in stage 1" in said.out
    assert not (tmp_path / "data/task").exists()


def test_a_stale_stage_is_named_and_never_built_upon(dry_template):
    """Each change makes an earlier stage stale than the one before, and the earliest one is named."""
    run, project = dry_template

    def is_refused(stale, *options):
        said = run("--stage", 4, *options, status=1)
        return said.err.endswith(f"run with --stage {stale}\n") and "ran fit" not in said.out

    for changes in (
        [("conf/hybrid.conf", 3), ("conf/tags.txt", 2), ("table.csv", 1)],
        [("exp/tri/ali.ark", 3), ("--language=de", 2), ("--label-column=gender", 1)],
        [("--table=nosuch.csv", 1)],
    ):
        for change, stale in changes:
            if change.startswith("--"):
                assert is_refused(stale, change), change
            else:
                (project / change).write_text("--changed\n")
            assert is_refused(stale), change
        run("--stage", stale)
        assert "ran fit" in run("--stage", 4).out


def test_a_stage_that_failed_is_stale_but_a_later_setting_leaves_the_others_alone(dry_template):
    run, project = dry_template
    (project / "conf/fit.conf").write_text("--no-controls\n")
    assert "ran study" in run("--stage", 5, "--study", "--nj", 1).out
    (project / "broken").touch()
    run("--stage", 3, status=1)
    (project / "broken").unlink()
    assert "did not finish; run with --stage 3" in run("--stage", 4, status=1).err


@pytest.mark.slow
def test_a_copy_of_the_template_is_a_project_of_its_own(script, tmp_path):
    project = copy_of("template", tmp_path / "my study")
    write_table(project / "lists/table.csv", write_tones(project / "audio"))
    (project / "conf/fit.conf").write_text("--no-controls\n--no-augment\n--no-audit\n")

    def run(*options, **expected):
        line = 'source "$0/path.sh" && exec ./run.sh --model fbank "$@"'
        return script("bash", "-c", line, ROOT, *options, cwd=project, **expected)

    table = ["--table", "lists/table.csv", "--audio-root", "audio"]
    run(*table)
    assert read_json(project / "exp/classifier/results.json")["uar"] > 90
    predictions = project / "exp/classifier/predictions.csv"
    predictions.write_text("edited")
    assert "--force" in run(*table, "--stage", 4, status=1).err
    run(*table, "--stage", 4, "--force")
    assert len(read_rows(predictions)) == 24
    said = run("--table", "audio", "--pattern", "{speaker}_{label}", "--work", "other", "--stop-stage", 1)
    assert "4 speakers; high0 4" in said.out + said.err
