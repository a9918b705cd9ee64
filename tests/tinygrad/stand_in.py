"""What the library that `hcq mock` preloads tells a program about its own mocks."""

import ctypes
import json
from typing import Any

PROCESS = ctypes.CDLL(None)
PROCESS.hcq_mock_report.restype = ctypes.c_void_p


def report() -> list[dict[str, Any]]:
    """The counts and complaints of each mock so far."""
    text = ctypes.c_void_p(PROCESS.hcq_mock_report())
    devices: list[dict[str, Any]] = json.loads(ctypes.string_at(text))
    PROCESS.free(text)
    return devices


def total(count: str) -> int:
    """One of the counts, over all mocks."""
    return sum(device["counts"][count] for device in report())
