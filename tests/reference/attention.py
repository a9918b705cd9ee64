"""Attention in awkward sizes, and graphs that only look like it. The name of a case says which."""

from pathlib import Path

import numpy as np
from cases import Reference, write_case
from onnx import helper
from random_graphs import serialize

# Whether it is one kernel, batch, queries, keys, depth, and what sets it apart.
CASES = [
    (True, (1, 8), 25, 25, 64, "causal"),
    (True, (2, 3), 37, 41, 10, "plain"),
    (True, (4,), 1, 300, 32, "decoding"),
    (True, (), 7, 3, 5, "unbatched"),
    (True, (1, 3), 197, 197, 16, "patches"),
    (True, (6,), 197, 197, 64, "looping"),
    (True, (2, 3), 12, 20, 8, "shared-keys"),
    (False, (2,), 9, 9, 8, "weights-kept"),
    (False, (2,), 9, 9, 8, "over-queries"),
    (False, (2,), 9, 9, 8, "transposed"),
    (False, (2,), 9, 9, 8, "reversed"),
    (False, (1,), 3, 1100, 32, "long"),
]


def write(folder: Path) -> None:
    random = np.random.default_rng(0)
    for is_fused, batch, queries, keys, depth, kind in CASES:
        own = (*batch[:-1], 1) if kind == "shared-keys" else batch
        shapes = {"q": (*batch, queries, depth), "k": (*own, depth, keys), "v": (*own, keys, depth + 1)}
        inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        allowed = np.tri(queries, keys, dtype=bool) | (kind != "causal")
        constants = {"bias": np.where(allowed, random.standard_normal((queries, keys)), -np.inf).astype(np.float32)}
        turn = helper.make_node("Identity", ["weights"], ["turned"])
        if kind == "transposed":
            turn = helper.make_node("Transpose", ["weights"], ["turned"], perm=[0, 2, 1])
        elif kind == "reversed":
            bounds = {"start": -1, "end": -99, "axis": 1, "step": -1}
            constants |= {name: np.array([bound]) for name, bound in bounds.items()}
            turn = helper.make_node("Slice", ["weights", *bounds], ["turned"])
        nodes = [
            helper.make_node("MatMul", ["q", "k"], ["scores"]),
            helper.make_node("Add", ["scores", "bias"], ["biased"]),
            helper.make_node("Softmax", ["biased"], ["weights"], axis=-2 if kind == "over-queries" else -1),
            turn,
            helper.make_node("MatMul", ["turned", "v"], ["mixed"]),
        ]
        model = serialize(nodes, inputs, ["mixed", "weights"] if kind == "weights-kept" else ["mixed"], constants)
        write_case(
            folder / f"{'fused' if is_fused else 'apart'}-{kind}", model, [(inputs, Reference(model).run(inputs))]
        )
