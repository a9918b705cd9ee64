"""Seeded random graphs with awkward sizes, broadcasting and non-finite values.

Each tensor is computed twice as a graph grows, once with noise where arithmetic rounds. A node whose two results
differ is left out, since no two implementations would agree on it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from cases import Array, Arrays, Reference, write_case
from onnx import helper, numpy_helper
from random_operators import EXACT, FINITE_ONLY, RECIPES, Draw

MAX_ELEMENTS = 40_000


@dataclass
class Tensor:
    name: str
    value: Array
    noisy: Array


def serialize(nodes: list[onnx.NodeProto], inputs: Arrays, outputs: list[str], weights: Arrays) -> bytes:
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "random", declared, results, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    return bytes(model.SerializeToString())


def agree(value: Array, noisy: Array) -> bool:
    if value.dtype != np.float32:
        return bool(np.array_equal(value, noisy))
    finite = np.isfinite(value)
    sizes = np.abs(value[finite & (value != 0)])
    # GPUs flush what is close to underflow.
    moderate = np.all((sizes > 1e-15) & (sizes < 1e15))
    close = np.linalg.norm(value[finite] - noisy[finite]) <= 1e-5 * np.linalg.norm(value[finite])
    return bool(moderate and close and np.array_equal(value[~finite], noisy[~finite], equal_nan=True))


class Graph:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.draw = Draw(self.random, wild=seed % 3 == 0)
        first = self.draw.values(self.draw.shape(), np.float32)
        self.tensors = [Tensor("x", first, first)]
        self.inputs: Arrays = {"x": first}
        self.weights: Arrays = {}
        self.nodes: list[onnx.NodeProto] = []

    def blur(self, array: Array) -> Array:
        finite = np.abs(np.nan_to_num(array, posinf=0, neginf=0))
        noise = 3e-7 * (finite + finite.mean()) * self.random.standard_normal(array.shape)
        return np.asarray(array + noise, np.float32)

    def grow(self) -> None:
        """Tries to add a node, which mostly reads the latest tensor."""
        x = self.tensors[-1] if self.random.random() < 0.7 else self.draw.one(self.tensors)
        operator, others, attributes = self.draw.one(RECIPES)(self.draw, x.value)
        operands = [self.operand(other, x, place) for place, other in enumerate(others)]
        if operator in FINITE_ONLY and not all(np.isfinite(operand.value).all() for operand in operands):
            return
        names = [f"{operator}{len(self.nodes)}_{at}" for at in range(attributes.pop("outputs", 1))]
        node = helper.make_node(operator, [operand.name for operand in operands], names, **attributes)
        values = {operand.name: operand.value for operand in operands if operand.name}
        noisy = {operand.name: operand.noisy for operand in operands if operand.name}
        reference = Reference(serialize([node], values, names, {}), optimize=False)
        results = [
            Tensor(name, value, other if operator in EXACT or other.dtype != np.float32 else self.blur(other))
            for (name, value), other in zip(reference.run(values).items(), reference.run(noisy).values(), strict=True)
        ]
        if all(0 < result.value.size <= MAX_ELEMENTS and agree(result.value, result.noisy) for result in results):
            for operand in operands:
                if operand.name.startswith("new"):
                    is_data = operand.value.size > 8 and self.random.random() < 0.4
                    (self.inputs if is_data else self.weights)[operand.name] = operand.value
            self.nodes.append(node)
            self.tensors += results

    def operand(self, array: Any, x: Tensor, place: int) -> Tensor:
        """A tensor for what a recipe gave. An earlier one often stands in for new floats of its shape."""
        if array is None:
            return Tensor("", x.value, x.value)
        if array is x.value:
            return x
        array = np.asarray(array)
        alike = [old for old in self.tensors if (old.value.shape, old.value.dtype) == (array.shape, np.float32)]
        if alike and array.dtype == np.float32 and array.size > 4 and self.random.random() < 0.7:
            return self.draw.one(alike)
        return Tensor(f"new{len(self.nodes)}_{place}", array, array)


def write(folder: Path, count: int) -> None:
    for seed in range(count):
        graph = Graph(seed)
        while len(graph.nodes) < 2 + seed % 11:
            try:
                with np.errstate(all="ignore"):
                    graph.grow()
            except Draw.UNSUITABLE:
                continue
        read = {name for node in graph.nodes for name in node.input}
        kept = [tensor for tensor in graph.tensors[1:] if tensor.name not in read or graph.random.random() < 0.1]
        model = serialize(graph.nodes, graph.inputs, [tensor.name for tensor in kept], graph.weights)
        write_case(folder / f"{seed:04}", model, [(graph.inputs, {tensor.name: tensor.value for tensor in kept})])
