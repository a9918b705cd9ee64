"""Reference outputs for the driver-monitoring model, ResNet-18 and the driving stand-ins."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cases import Array, Arrays, Frame, Reference, write_case

NAMES = ("driver-monitoring", "resnet18", "driving-tiny", "driving-tiny-state", "driving")
FRAMES = 200
TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def random_inputs(reference: Reference, random: np.random.Generator) -> Arrays:
    def array(kind: str, shape: list[int]) -> Array:
        if kind == "tensor(uint8)":
            return random.integers(0, 256, shape, np.uint8)
        return random.uniform(-1, 1, shape).astype(TYPES[kind])

    return {port.name: array(port.type, port.shape) for port in reference.session.get_inputs()}


def stepped(reference: Reference, random: np.random.Generator) -> Iterator[Frame]:
    """Frames whose states start at zero. Only the last one lists them, since they are large."""
    inputs = random_inputs(reference, random)
    states = {name: np.zeros_like(array) for name, array in inputs.items() if name.startswith("state_")}
    for frame in range(1, FRAMES + 1):
        inputs = {name: array for name, array in random_inputs(reference, random).items() if name not in states}
        outputs = reference.run(inputs | states)
        states = {name: outputs[f"next_{name}"] for name in states}
        yield inputs, outputs if frame == FRAMES else {"outputs": outputs["outputs"]}


def write(models: Path, folder: Path) -> None:
    for name in NAMES:
        model, random = models / f"{name}.onnx", np.random.default_rng(0)
        reference = Reference(model)
        inputs = random_inputs(reference, random)
        outputs = reference.run(inputs)
        for role, arrays in (("inputs", inputs), ("outputs", outputs)):
            np.savez(models / f"{name}.{role}.npz", allow_pickle=False, **arrays)
        frames = stepped(reference, random) if name.endswith("-state") else iter([(inputs, outputs)])
        write_case(folder / name, model, frames)
