"""Runs commands and describes the public interface, with whichever pyparaling Python finds first.

test_release.py imports this to use today's code, and runs it as a script to use the released code:
`python released_code.py COMMANDS.json RESULT.json`. One process serves all commands, because imports are slow.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import shlex
import sys
from pathlib import Path

import pyparaling
from pyparaling import cli

CLASSES = ("Model", "Embedder", "LayerConfig", "LayerExtractor")


def run_command(line):
    """Return what a command prints on standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = cli.main(shlex.split(line, comments=True))
    assert status == 0, f"failed: pyparaling {line}"
    return printed.getvalue()


def describe_commands(command=cli.pyparaling, name="pyparaling"):
    """Return click's description of each option, by command and flag."""
    options = [parameter.to_info_dict() for parameter in command.params if parameter.param_type_name == "option"]
    found = {name: {flag: option for option in options for flag in option["opts"] + option["secondary_opts"]}}
    for word, subcommand in getattr(command, "commands", {}).items():
        found |= describe_commands(subcommand, f"{name} {word}")
    return json.loads(json.dumps(found, default=str))


def describe_functions():
    """Return the name, kind and default of each parameter, by public function and method."""
    functions = {name: getattr(pyparaling, name) for name in pyparaling.__all__ if name != "InputError"}
    for name in CLASSES:
        for method, function in inspect.getmembers(functions[name], inspect.isroutine):
            is_ours = (getattr(function, "__module__", None) or "").startswith("pyparaling")
            if is_ours and not method.startswith("_"):
                functions[f"{name}.{method}"] = function
    return {
        name: [[p.name, p.kind.name, repr(p.default)] for p in inspect.signature(function).parameters.values()]
        for name, function in functions.items()
    }


def call_python_interface():
    """Return the results of the public functions, as lists."""
    import soundfile

    samples, rate = soundfile.read("formats/stereo.flac", dtype="int16")
    model = pyparaling.load_model(precision="float32")
    config = pyparaling.LayerConfig(precision="float32")
    embedder = pyparaling.Embedder(layers=2, pool="mean", precision="float32")
    results = {
        "embed": model.embed(sound=samples, sample_rate=rate),
        "embed_all": model.embed_all(sounds=["formats/stereo.flac", Path("formats/phone.wav")], layers="1,8"),
        "frames": model.frames(samples, rate)[::10],
        "transform": embedder.fit_transform(["formats/phone.wav"]),
        "extract": pyparaling.LayerExtractor(config).extract(samples.T[:1] / 32768, rate)[::10],
    }
    names = {"blocks": model.blocks(), "columns": list(embedder.get_feature_names_out())}
    return {
        "arrays": {name: array.tolist() for name, array in results.items()},
        "names": names | {"config": dataclasses.asdict(config)},
    }


if __name__ == "__main__":
    result = {
        "source": pyparaling.__file__,
        "printed": {line: run_command(line) for line in json.loads(Path(sys.argv[1]).read_text())},
        "commands": describe_commands(),
        "functions": describe_functions(),
        "python": call_python_interface(),
    }
    Path(sys.argv[2]).write_text(json.dumps(result))
