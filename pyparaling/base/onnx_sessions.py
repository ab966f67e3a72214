"""Sessions of ONNX Runtime."""

from typing import Any

_ONLY_ERRORS = 3


def open_session(model: bytes | str) -> Any:
    """A session without threads of its own. The caller's threads may share it, and it survives a fork."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    options.log_severity_level = _ONLY_ERRORS
    options.enable_mem_pattern = False  # it would keep a plan for every length of input
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
