"""The options of the commands, and the signatures of the Python interface. Freeze those of a release with:

PYTHONPATH=ITS_CHECKOUT python tests/released_interface.py > tests/fixtures/COMMIT/interface.json
"""

import inspect
import json

import pyparaling
from pyparaling import cli

CLASSES = ("Model", "Classifier", "Embedder", "LayerConfig", "LayerExtractor")
_FACTS = ("default", "is_flag", "nargs", "multiple", "envvar", "required", "type")


def describe_commands(command=cli.pyparaling, name="pyparaling"):
    """Return click's description of each option, by command and flag."""
    options = [parameter.to_info_dict() for parameter in command.params if parameter.param_type_name == "option"]
    found = {
        name: {
            flag: {fact: option[fact] for fact in _FACTS}
            for option in options
            for flag in option["opts"] + option["secondary_opts"]
        }
    }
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


if __name__ == "__main__":
    print(json.dumps({"commands": describe_commands(), "functions": describe_functions()}))
