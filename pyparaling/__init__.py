"""Classify how something was said: emotion, health, age and other paralinguistic traits.

The names in `__all__` are the public interface. Everything else may change between releases.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from pyparaling.runtime import VERSION
from pyparaling.runtime.errors import InputError

if TYPE_CHECKING:
    from pyparaling.api.classifier import Classifier, Segment, load_classifier
    from pyparaling.api.fit import fit
    from pyparaling.api.for_lhotse import LayerConfig, LayerExtractor
    from pyparaling.api.for_sklearn import Embedder
    from pyparaling.api.model import Model, load_model, read_ark

# ONNX Runtime reads this when it loads. Else it stores a device id, and queues events to send to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Else transformers sends the name of a model without safetensors to a conversion service.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

__version__ = VERSION
__all__ = [
    "Classifier",
    "Embedder",
    "InputError",
    "LayerConfig",
    "LayerExtractor",
    "Model",
    "Segment",
    "fit",
    "load_classifier",
    "load_model",
    "read_ark",
]

# Each is imported when first used, so that the command line starts without numpy or torch.
_HOMES = {
    "Classifier": "classifier",
    "Embedder": "for_sklearn",
    "LayerConfig": "for_lhotse",
    "LayerExtractor": "for_lhotse",
    "Model": "model",
    "Segment": "classifier",
    "fit": "fit",
    "load_classifier": "classifier",
    "load_model": "model",
    "read_ark": "model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pyparaling' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pyparaling.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
