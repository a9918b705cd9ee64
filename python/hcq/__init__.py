"""Runs ONNX and openpilot models on GPUs through hardware command queues."""

from hcq._native import SharedMemory
from hcq.camera import Answer, BigModel, Cameras, Frame, Nv12, Runner, Warp
from hcq.errors import (
    CompilerError,
    DeadlineError,
    DeviceError,
    Error,
    FileError,
    InvalidError,
    NotFiniteError,
    OutOfMemoryError,
    UnavailableError,
    UnsupportedError,
)
from hcq.jit import capture
from hcq.model import Listing, Model, Port, compile, devices

__all__ = [
    "Answer",
    "BigModel",
    "Cameras",
    "CompilerError",
    "DeadlineError",
    "DeviceError",
    "Error",
    "FileError",
    "Frame",
    "InvalidError",
    "Listing",
    "Model",
    "NotFiniteError",
    "Nv12",
    "OutOfMemoryError",
    "Port",
    "Runner",
    "SharedMemory",
    "UnavailableError",
    "UnsupportedError",
    "Warp",
    "capture",
    "compile",
    "devices",
]
