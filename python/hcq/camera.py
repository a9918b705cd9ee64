"""The work of openpilot's modeld: camera frames in, output slices out."""

import json
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from hcq import _native
from hcq._arrays import Array, Bytes
from hcq._native import SharedMemory
from hcq.errors import InvalidError
from hcq.model import StrPath, options

Files = StrPath | Sequence[StrPath]
# Python looks for Ctrl-C between waits of this many seconds.
SLICE = 0.1


class Nv12(NamedTuple):
    """How a frame is laid out."""

    width: int
    height: int
    stride: int
    uv_offset: int

    @classmethod
    def padded(cls, width: int, height: int) -> "Nv12":
        """As openpilot's camerad does it."""
        stride = -(-width // 128) * 128
        return cls(width, height, stride, stride * -(-height // 32) * 32)


class Frame(NamedTuple):
    """A camera's frame. Shared memory is read in place where the GPU can; anything else is copied."""

    data: SharedMemory | Bytes | bytes | memoryview
    layout: Nv12
    frame_id: int = 0
    timestamp_sof: int = 0
    timestamp_eof: int = 0


@dataclass(frozen=True)
class BigModel:
    """A better model on a second GPU, which may fail. Times are in seconds."""

    model: Files
    device: str = "amd"
    load_limit: float = 60
    frame_limit: float | None = None
    retry_after: float | None = None


class Answer(Mapping[str, NDArray[np.float32]]):
    """A model's output slices for one frame, by name."""

    __slots__ = ("_slices", "fallback", "from_big", "output")

    def __init__(self, output: NDArray[np.float32], slices: dict[str, slice], from_big: bool, fallback: str | None):
        self.output = output
        """All the outputs, end to end."""
        self.from_big = from_big
        self.fallback = fallback
        """Why the big model did not answer, if there is one."""
        self._slices = slices

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        return self.output[self._slices[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._slices)

    def __len__(self) -> int:
        return len(self._slices)


def _floats(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Any:
    array = np.asarray(value)
    if array.shape != shape:
        if array.size != math.prod(shape):
            raise InvalidError(f"{name} has the shape {array.shape}, not {shape}")
        array = array.reshape(shape)
    return array.tolist()


def _pixels(data: SharedMemory | Bytes | bytes | memoryview) -> SharedMemory | Bytes:
    if isinstance(data, SharedMemory):
        return data
    array = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else np.asarray(data)
    if array.dtype != np.uint8:
        raise InvalidError(f"a frame is uint8, not {array.dtype}")
    return array.ravel()


def _views(frames: Sequence[Frame], matrices: Sequence[ArrayLike]) -> "list[_native.View]":
    if len(frames) != len(matrices):
        raise InvalidError(f"there are {len(frames)} frames, but {len(matrices)} matrices")
    pairs = zip(frames, matrices, strict=True)
    return [(_pixels(frame.data), frame.layout, _floats("a matrix", matrix, (3, 3))) for frame, matrix in pairs]


def _files(model: Files) -> list[str]:
    return [os.path.abspath(file) for file in ([model] if isinstance(model, str | os.PathLike) else model)]


def _slices_until(timeout: float) -> Iterator[float]:
    end = time.monotonic() + timeout
    yield min(timeout, SLICE)
    while (left := end - time.monotonic()) > 0:
        yield min(left, SLICE)


class Warp:
    """The warp alone: both road cameras to `(2, 6, 128, 256)`, or the driver's to `(1, 1, 960, 1440)`."""

    def __init__(
        self, layout: Nv12, device: str = "auto", *, driver: bool = False, dtype: DTypeLike = np.uint8
    ) -> None:
        self._dtype, self._shape = np.dtype(dtype), (1, 1, 960, 1440) if driver else (2, 6, 128, 256)
        self._warp = _native.Warp(device, driver, layout, self._dtype.name)

    def run(self, frames: Sequence[Frame], matrices: Sequence[ArrayLike]) -> Array:
        return np.ndarray(self._shape, self._dtype, self._warp.run(_views(frames, matrices)))


class Runner:
    """Warps frames, keeps their history on the GPU, and runs a model, or a vision model and its policy.

    With `big`, it answers from `model` until that has loaded, and again once that has failed.
    """

    def __init__(
        self,
        model: Files,
        layout: Nv12,
        device: str = "auto",
        *,
        big: BigModel | None = None,
        warp_device: str | None = None,
        fp16: bool = False,
    ) -> None:
        standby = (big.device, _files(big.model), big.load_limit, big.frame_limit, big.retry_after) if big else None
        self._runner = _native.Runner(_files(model), (device, warp_device or device), layout, standby, options(fp16))
        self._slices: dict[str, slice] = {}

    def run(
        self,
        frames: Sequence[Frame],
        matrices: Sequence[ArrayLike],
        *,
        desire: ArrayLike | None = None,
        traffic_convention: ArrayLike | None = None,
        action_t: ArrayLike | None = None,
        calib: ArrayLike | None = None,
    ) -> Answer:
        """Takes the narrow and the wide road camera, or the driver's. An input that is left out is zero."""
        controls = (
            (0.0,) * 8 if desire is None else _floats("desire", desire, (8,)),
            (0.0,) * 2 if traffic_convention is None else _floats("traffic_convention", traffic_convention, (2,)),
            (0.0,) * 2 if action_t is None else _floats("action_t", action_t, (2,)),
            (0.0,) * 3 if calib is None else _floats("calib", calib, (3,)),
        )
        output, slices, from_big, fallback = self._runner.run(_views(frames, matrices), controls)
        if slices is not None:
            self._slices = {name: slice(*bounds) for name, bounds in slices.items()}
        return Answer(output, self._slices, from_big, fallback)

    def wait_for_big(self, timeout: float = 60) -> str | None:
        """Waits for the big model to load, and says why it is not ready if it is not."""
        reason = None
        for limit in _slices_until(timeout):
            loading, reason = self._runner.wait_for_big(limit)
            if not loading:
                break
        return reason

    def retry(self) -> None:
        """After the big model has failed, loads it again in the background."""
        self._runner.retry()

    def telemetry(self) -> dict[str, int | None] | None:
        """The last reading of the big model's GPU. It never waits."""
        reading: dict[str, int | None] | None = json.loads(self._runner.telemetry())
        return reading


class Cameras:
    """The two road cameras of a VisionIPC server, or the driver's. It connects, and reconnects, by itself."""

    def __init__(self, server: str = "camerad", *, driver: bool = False) -> None:
        self._cameras = _native.Cameras(server, driver)
        self._cameras.connect()

    def receive(self, timeout: float = 1) -> list[Frame] | None:
        """The newest frames that were taken together, or `None` if none come in time."""
        for limit in _slices_until(timeout):
            if not self._cameras.connect():
                time.sleep(limit)
            elif frames := self._cameras.receive(limit):
                return [Frame(memory, Nv12(*layout), *rest) for memory, layout, *rest in frames]
        return None
