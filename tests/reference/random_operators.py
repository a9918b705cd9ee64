"""Recipes for random nodes. Each takes a tensor, and gives an operator, its inputs and its attributes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from cases import Array
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

T = TypeVar("T")
Node = tuple[str, list[Any], dict[str, Any]]

LENGTHS = (1, 1, 2, 3, 3, 4, 4, 5, 7, 8, 8, 12, 13, 16, 17, 24, 31, 33, 64, 65, 130, 257, 1030)
INTEGERS = (np.int32, np.int64, np.uint8, np.int8)
# Operators that round nothing.
EXACT = {
    "Abs",
    "Cast",
    "Ceil",
    "Clip",
    "Concat",
    "DepthToSpace",
    "Expand",
    "Floor",
    "Gather",
    "GatherElements",
    "Max",
    "MaxPool",
    "Min",
    "Neg",
    "Pad",
    "ReduceMax",
    "ReduceMin",
    "Relu",
    "Reshape",
    "Round",
    "Sign",
    "Slice",
    "Split",
    "Tile",
    "TopK",
    "Transpose",
    "Trilu",
    "Where",
}
# Operators for which ONNX does not say what becomes of an infinity or a NaN.
FINITE_ONLY = {
    "ArgMax",
    "ArgMin",
    "Cast",
    "ConvTranspose",
    "GlobalMaxPool",
    "GRU",
    "HardSigmoid",
    "LogSoftmax",
    "LSTM",
    "MaxPool",
    "Mod",
    "ReduceLogSumExp",
    "ReduceMax",
    "ReduceMin",
    "Resize",
    "Sign",
    "Softmax",
    "TopK",
}


class Draw:
    """Random choices. With `wild`, floats are sometimes not finite."""

    # What a recipe or onnxruntime raises when an operator does not take a tensor.
    UNSUITABLE = (ValueError, errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.NotImplemented)

    def __init__(self, random: np.random.Generator, *, wild: bool) -> None:
        self.random, self.wild = random, wild

    def one(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def word(self, words: str) -> str:
        return self.one(words.split())

    def between(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def several(self, count: int, least: int, most: int) -> list[int]:
        return [self.between(least, most) for _ in range(count)]

    def length(self) -> int:
        return self.one(LENGTHS[:-3])

    def axis(self, x: Array) -> int:
        return self.between(-x.ndim, x.ndim - 1)

    def shape(self) -> list[int]:
        shape = [self.one(LENGTHS) for _ in range(self.one((1, 2, 2, 3, 3, 4, 4, 4, 4, 5)))]
        return shape if math.prod(shape) <= 12_000 else self.shape()

    def values(self, shape: Sequence[int], dtype: Any = np.float32) -> Array:
        require(math.prod(shape) <= 200_000)
        if dtype != np.float32:
            return np.asarray(
                self.random.integers(-1 if dtype == np.bool_ else -100, 2 if dtype == np.bool_ else 100, shape)
            ).astype(dtype)
        values = np.array(self.random.standard_normal(shape), np.float32)
        if self.random.random() < 0.2:
            values = np.array(np.round(values * 2) / 2)
        if self.wild and values.size > 16 and self.random.random() < 0.5:
            values.flat[self.random.integers(values.size, size=3)] = (np.nan, np.inf, -np.inf)
        return values

    def weights(self, *shape: int) -> Array:
        require(math.prod(shape) <= 200_000)
        return np.asarray(self.random.standard_normal(shape) / math.sqrt(math.prod(shape[1:])), np.float32)

    def beside(self, x: Array, dtype: Any = None) -> Array:
        """A tensor that broadcasts with `x`."""
        other = [self.one((1, 1, 3)) if length == 1 else self.one((1, length, length)) for length in x.shape]
        return self.values(self.one((x.shape, other, other[self.between(0, x.ndim) :])), dtype or x.dtype)


def require(condition: bool) -> None:
    if not condition:
        raise ValueError


def unary(draw: Draw, x: Array) -> Node:
    names = "Abs Neg Relu Relu Sigmoid Tanh Exp Log Sqrt Erf Gelu Elu LeakyRelu Softplus HardSigmoid HardSwish"
    return draw.word(f"{names} Floor Ceil Round Sign Sin Cos Atan Reciprocal IsNaN IsInf Not"), [x], {}


def binary(draw: Draw, x: Array) -> Node:
    other = draw.beside(x)
    if x.dtype == np.bool_:
        return draw.word("And Or Xor Equal"), [x, other], {}
    operator = draw.word("Add Add Add Sub Mul Mul Div Min Max PRelu Less Equal GreaterOrEqual Mod")
    if operator in ("Div", "Mod") and x.dtype != np.float32:
        return operator, [x, np.where(np.isin(other, (0, -1)), 3, other).astype(x.dtype)], {}
    return operator, draw.one(([x, other], [other, x])), {}


def choose(draw: Draw, x: Array) -> Node:
    if x.dtype == np.bool_:
        return "Where", [x, draw.beside(x, np.float32), draw.beside(x, np.float32)], {}
    return "Where", [draw.beside(x, np.bool_), x, draw.beside(x)], {}


def cast(draw: Draw, x: Array) -> Node:
    # A float outside an integer type's range has no defined result.
    dtype = draw.one((np.int32, np.int64, np.bool_) if x.dtype == np.float32 else (*INTEGERS, *[np.float32] * 6))
    require(np.abs(x.astype(np.float32)).max() < 2**30)
    return "Cast", [x], {"to": helper.np_dtype_to_tensor_dtype(np.dtype(dtype))}


def reduce(draw: Draw, x: Array) -> Node:
    axes = sorted({draw.between(0, x.ndim - 1) for _ in range(draw.between(1, 3))})
    operator = "Reduce" + draw.word("Sum Sum Mean Mean Max Min L1 L2 SumSquare LogSumExp")
    require(x.dtype == np.float32 or (operator in ("ReduceSum", "ReduceMax", "ReduceMin") and np.abs(x).max() < 2**15))
    return operator, [x, axes], {"keepdims": draw.one((0, 1, 1))}


def along(draw: Draw, x: Array) -> Node:
    axis, operator = draw.axis(x), draw.word("Softmax Softmax LogSoftmax ArgMax ArgMin CumSum TopK")
    if operator == "TopK":
        wanted = draw.between(1, min(x.shape[axis], 20))
        return operator, [x, [wanted]], {"axis": axis, "largest": draw.between(0, 1), "outputs": 2}
    if operator == "CumSum":
        return operator, [x, axis], {"reverse": draw.between(0, 1), "exclusive": draw.between(0, 1)}
    return operator, [x], {"axis": axis}


def normalize(draw: Draw, x: Array) -> Node:
    axis, operator = draw.axis(x), draw.word("Layer Layer Instance Batch") + "Normalization"
    if operator == "LayerNormalization":
        require(math.prod(x.shape[axis:]) > 3)
        return operator, [x, draw.values(x.shape[axis:]), draw.values(x.shape[axis:])], {"axis": axis}
    require(x.ndim > 2 and math.prod(x.shape[2:]) > 3)
    scale, bias, mean, deviation = (draw.weights(x.shape[1]) for _ in range(4))
    statistics = [mean, deviation**2 + np.float32(0.1)] if operator == "BatchNormalization" else []
    return operator, [x, scale, bias, *statistics], {}


def reshape(draw: Draw, x: Array) -> Node:
    shape = [x.size]
    for _ in range(draw.between(0, 3)):
        factor = draw.one([length for length in range(1, 66) if shape[0] % length == 0])
        shape = [shape[0] // factor, factor, *shape[1:]]
    return "Reshape", [x, draw.random.permutation(shape)], {}


def transpose(draw: Draw, x: Array) -> Node:
    require(x.ndim > 1)
    return "Transpose", [x], {"perm": draw.random.permutation(x.ndim).tolist()}


def cut(draw: Draw, x: Array) -> Node:
    axis, step = draw.axis(x), draw.one((1, 1, 1, 2, 3, -1, -2))
    if draw.random.random() < 0.3:
        first = draw.between(1, x.shape[axis] - 1)
        return "Split", [x, [first, x.shape[axis] - first]], {"axis": axis, "outputs": 2}
    start, end = draw.several(2, -x.shape[axis] - 1, x.shape[axis] + 1)
    return "Slice", [x, [start], [end], [axis], [step]], {}


def concat(draw: Draw, x: Array) -> Node:
    axis, parts = draw.axis(x), [x]
    for _ in range(draw.one((1, 1, 2, 9))):
        shape = list(x.shape)
        shape[axis] = draw.one((shape[axis], draw.length()))
        parts.insert(draw.between(0, len(parts)), draw.values(shape, x.dtype))
    return "Concat", parts, {"axis": axis}


def enlarge(draw: Draw, x: Array) -> Node:
    require(0 < x.ndim < 6)
    operator = draw.word("Pad Pad Tile Expand")
    if operator == "Pad":
        pads = [draw.one((0, draw.between(0, min(length - 1, 4)))) for length in x.shape * 2]
        return operator, [x, pads, draw.values((), x.dtype)], {"mode": draw.word("constant reflect edge")}
    repeats = [draw.one((1, 1, 2, 3)) for _ in x.shape]
    return operator, [x, repeats if operator == "Tile" else [draw.between(1, 3), *draw.beside(x).shape]], {}


def gather(draw: Draw, x: Array) -> Node:
    axis, operator = draw.axis(x), draw.word("Gather Gather GatherElements")
    shape = [draw.length() for _ in range(draw.between(0, 2))] if operator == "Gather" else x.shape
    return operator, [x, draw.random.integers(-x.shape[axis], x.shape[axis], shape)], {"axis": axis}


def product(draw: Draw, x: Array) -> Node:
    require(x.ndim > 0 and x.dtype == np.float32)
    batch, width = draw.one(((), (), x.shape[:-2])), draw.length()
    if x.ndim == 2 and draw.random.random() < 0.5:
        return "Gemm", [x, draw.weights(width, x.shape[1]), draw.values([width])], {"transB": 1, "alpha": 0.5}
    if x.ndim > 1 and draw.random.random() < 0.3:
        return "MatMul", [draw.values([*batch, width, x.shape[-2]]), x], {}
    return "MatMul", [x, draw.values([*batch, x.shape[-1], width])], {}


def window(draw: Draw, x: Array) -> dict[str, Any]:
    require(3 <= x.ndim <= 5 and x.dtype == np.float32)
    sizes = [draw.one([size for size in (1, 2, 3, 3, 5, 7) if size <= length]) for length in x.shape[2:]]
    pads = [draw.between(0, size // 2) for size in sizes * 2]
    return {"kernel_shape": sizes, "pads": pads, "strides": [draw.one((1, 1, 2, 3)) for _ in sizes]}


def convolve(draw: Draw, x: Array) -> Node:
    attributes, channels = window(draw, x), x.shape[1]
    groups = draw.one((1, 1, channels, draw.one([count for count in (1, 2, 3, 4) if channels % count == 0])))
    each = draw.length() if groups < 4 else draw.between(1, 2)
    attributes |= {"group": groups, "dilations": [draw.one((1, 1, 1, 2)) for _ in x.shape[2:]]}
    operator = draw.word("Conv Conv Conv ConvTranspose")
    filters = (groups * each, channels // groups) if operator == "Conv" else (channels, each)
    return operator, [x, draw.weights(*filters, *attributes["kernel_shape"]), draw.weights(groups * each)], attributes


def pool(draw: Draw, x: Array) -> Node:
    attributes, operator = window(draw, x), draw.word("MaxPool AveragePool GlobalAveragePool GlobalMaxPool")
    return operator, [x], {} if "Global" in operator else attributes | {"ceil_mode": draw.between(0, 1)}


def resize(draw: Draw, x: Array) -> Node:
    require(x.ndim == 4 and x.dtype == np.float32)
    scales = np.array([1, 1, *(draw.one((0.5, 1, 2, 2, 4)) for _ in range(2))], np.float32)
    require(all(length * scale % 1 == 0 for length, scale in zip(x.shape, scales, strict=True)))
    transformation = draw.word("half_pixel asymmetric")
    return (
        "Resize",
        [x, None, scales],
        {"mode": draw.word("nearest linear cubic"), "coordinate_transformation_mode": transformation},
    )


def recur(draw: Draw, x: Array) -> Node:
    require(x.ndim == 3 and x.shape[0] <= 5 and x.dtype == np.float32)
    (operator, gates), width, ways = draw.one((("GRU", 3), ("LSTM", 4))), draw.length(), draw.between(1, 2)
    weights = [draw.weights(ways, gates * width, length) for length in (x.shape[2], width)]
    direction = "bidirectional" if ways == 2 else draw.word("forward reverse")
    attributes = {"hidden_size": width, "direction": direction, "outputs": 2}
    return operator, [x, *weights, draw.weights(ways, 2 * gates * width)], attributes


RECIPES: list[Callable[[Draw, Array], Node]] = [
    *(unary, binary, convolve) * 3,
    *(product, reduce, reshape, transpose, pool) * 2,
    *(along, cast, choose, concat, cut, enlarge, gather, normalize, recur, resize),
]
