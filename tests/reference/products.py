"""Small products and convolutions that suit a matrix unit, in sizes that fit none of its tiles."""

from pathlib import Path

import numpy as np
from cases import Reference, write_case
from onnx import helper
from random_graphs import serialize

# The operator, the shapes of its input and its weights, and its attributes.
CASES = [
    ("MatMul", (1, 72), (72, 61), {}),
    ("MatMul", (37, 200), (200, 24), {}),
    ("MatMul", (9, 2104), (2104, 8), {}),
    ("MatMul", (400, 16), (16, 264), {}),
    ("Gemm", (19, 88), (43, 88), {"transB": 1}),
    ("Conv", (1, 24, 9, 11), (20, 24, 3, 3), {"pads": [1, 1, 1, 1], "strides": [2, 1]}),
]


def write(folder: Path) -> None:
    random = np.random.default_rng(0)
    for number, (operator, shape, weights, attributes) in enumerate(CASES):
        inputs = {"x": random.standard_normal(shape).astype(np.float16)}
        nodes = [helper.make_node(operator, ["x", "w"], ["y"], **attributes), helper.make_node("Relu", ["y"], ["z"])]
        model = serialize(nodes, inputs, ["z"], {"w": random.standard_normal(weights).astype(np.float16)})
        write_case(folder / f"{number}-{operator}", model, [(inputs, Reference(model).run(inputs))])
