"""Arrays cross to the native part as a type's name, a shape and bytes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hcq.errors import InvalidError

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Given = tuple[str, tuple[int, ...], Bytes]

# Asking a type for its name takes microseconds.
NAMES = {np.dtype(name): name for name in ("float64", "float32", "float16", "bool", "uint8", "int8", "int32", "int64")}


def given(name: str, value: ArrayLike) -> Given:
    array = np.asarray(value)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if (kind := NAMES.get(array.dtype)) is None:
        raise InvalidError(f"input {name!r} has the type {array.dtype}, which is not supported")
    return kind, array.shape, array.ravel().view(np.uint8)
