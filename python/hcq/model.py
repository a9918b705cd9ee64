"""Models with plain arrays for inputs."""

import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hcq import _native
from hcq._arrays import Array, Bytes, given
from hcq.errors import InvalidError

StrPath = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]
Inputs = Mapping[str, ArrayLike]

# Mesa's compiler runs in a child process. `-P` keeps the working directory off its path.
COMMAND = [sys.executable, "-P", "-m", "hcq"]


class Listing(NamedTuple):
    """A device, or a backend that has none."""

    name: str
    usable: bool
    description: str


class Port(NamedTuple):
    """An input, an output or a state."""

    name: str
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]

    def array(self, data: Bytes) -> Array:
        return np.ndarray(self.shape, self.dtype, data)


def devices() -> list[Listing]:
    """Lists the devices, best first, and why any backend cannot be used."""
    return [Listing(*entry) for entry in _native.devices()]


def options(
    fp16: bool, cache: bool = True, shapes: Shapes | None = None, examples: Inputs | None = None
) -> _native.Options:
    arrays = {name: given(name, value) for name, value in (examples or {}).items()}
    return _native.Options(COMMAND, fp16, cache, dict(shapes or {}), arrays)


def compile(
    source: StrPath,
    target: str,
    output: StrPath,
    *,
    fp16: bool = False,
    shapes: Shapes | None = None,
    examples: Inputs | None = None,
) -> None:
    """Compiles a model to an `.hcq` file. It needs no GPU."""
    options(fp16, True, shapes, examples).compile(source, target, output)


class Model:
    """An `.onnx`, `.hcq` or `.thneed` file on a device. One thread may use it at a time.

    Open dimensions come from `shapes`, from `examples`, or else from the first inputs. An input that decides a shape
    is fixed at its value in `examples`.
    """

    def __init__(
        self,
        path: StrPath,
        device: str = "auto",
        *,
        fp16: bool = False,
        shapes: Shapes | None = None,
        examples: Inputs | None = None,
        cache: bool = True,
    ) -> None:
        self._path, self._device = os.path.abspath(path), device
        self._options = partial(options, fp16, cache, shapes)
        self._examples = dict(examples or {})
        self._loaded: _native.Model | None = None
        self._ports: list[list[Port]] = []
        self._open = sorted(set(_native.open_inputs(path)) - {*(shapes or {}), *self._examples})
        if not self._open:
            self._load({})

    def _load(self, inputs: Inputs) -> _native.Model:
        self._loaded = _native.Model(self._path, self._device, self._options({**inputs, **self._examples}))
        roles = self._loaded.ports()
        self._ports = [[Port(name, np.dtype(kind), tuple(shape)) for name, kind, shape in ports] for ports in roles]
        return self._loaded

    def _model(self) -> _native.Model:
        if self._loaded is None:
            raise InvalidError(f"the inputs {self._open} have open dimensions: give shapes, or run the model first")
        return self._loaded

    @property
    def inputs(self) -> list[Port]:
        """Its inputs, without the states."""
        self._model()
        return self._ports[0]

    @property
    def outputs(self) -> list[Port]:
        """Its outputs, without the states."""
        self._model()
        return self._ports[1]

    @property
    def states(self) -> list[Port]:
        """What stays on the GPU from one run to the next: each input `X` for which it has an output `next_X`."""
        self._model()
        return self._ports[2]

    @property
    def slices(self) -> dict[str, slice]:
        """The named parts of the first output, from the model's `output_slices`."""
        return {name: slice(*bounds) for name, bounds in self._model().slices().items()}

    def run(self, inputs: Inputs) -> dict[str, Array]:
        """Runs it. An input or a state that is left out keeps its value."""
        self.submit(inputs)
        return self.wait()

    def submit(self, inputs: Inputs) -> None:
        """Starts a run without waiting for it."""
        (self._loaded or self._load(inputs)).submit([(name, given(name, value)) for name, value in inputs.items()])

    def wait(self) -> dict[str, Array]:
        """The outputs of the last run."""
        outputs = self._model().outputs()
        return {port.name: port.array(data) for port, data in zip(self._ports[1], outputs, strict=True)}

    def state(self, name: str) -> Array:
        """The present value of a state."""
        for port in self.states:
            if port.name == name:
                return port.array(self._model().state(name))
        raise InvalidError(f"there is no state {name!r}; the states are {[port.name for port in self.states]}")

    def reset_states(self) -> None:
        """Puts every state back as it was before the first run."""
        self._model().reset_states()
