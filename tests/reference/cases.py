"""Runs onnxruntime, and writes what it gives in the layout of ONNX's own test cases."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]
Arrays = dict[str, Array]
Frame = tuple[Arrays, Arrays]


class Reference:
    """One model on onnxruntime's processor backend."""

    def __init__(self, model: Path | bytes, *, optimize: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def run(self, inputs: Arrays) -> Arrays:
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, inputs), strict=True))


def write_case(folder: Path, model: Path | bytes, frames: Iterable[Frame]) -> None:
    """Writes a model, and the inputs and expected outputs of its frames."""
    folder.mkdir(parents=True)
    if isinstance(model, bytes):
        (folder / "model.onnx").write_bytes(model)
    else:
        (folder / "model.onnx").symlink_to(model.resolve())
    for number, frame in enumerate(frames):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for role, arrays in zip(("input", "output"), frame, strict=True):
            for place, (name, array) in enumerate(arrays.items()):
                tensor = numpy_helper.from_array(array, name)
                (data / f"{role}_{place}.pb").write_bytes(tensor.SerializeToString())
