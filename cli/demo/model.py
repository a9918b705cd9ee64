"""Writes the demo's network, with seeded weights, and onnxruntime's answer to one seeded image."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

IMAGE = (1, 4, 16, 16)
WEIGHTS = {"first": (8, 4, 3, 3), "bias": (8,), "second": (8, 8, 3, 3), "dense": (10, 32)}


def network(random: np.random.RandomState) -> onnx.ModelProto:
    nodes = [
        helper.make_node("Conv", ["image", "first", "bias"], ["stem"], strides=[2, 2], pads=[1] * 4),
        helper.make_node("Relu", ["stem"], ["active"]),
        helper.make_node("Conv", ["active", "second"], ["block"], pads=[1] * 4),
        helper.make_node("Add", ["block", "active"], ["residual"]),
        helper.make_node("MaxPool", ["residual"], ["pooled"], kernel_shape=[4, 4], strides=[4, 4]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("Gemm", ["features", "dense"], ["logits"], transB=1),
        helper.make_node("Softmax", ["logits"], ["classes"]),
    ]
    weights = [
        numpy_helper.from_array(random.uniform(-0.25, 0.25, shape).astype(np.float32), name)
        for name, shape in WEIGHTS.items()
    ]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, IMAGE)
    classes = helper.make_tensor_value_info("classes", TensorProto.FLOAT, (1, 10))
    graph = helper.make_graph(nodes, "demo", [image], [classes], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def main(folder: Path) -> None:
    random = np.random.RandomState(0)
    onnx.save(network(random), folder / "demo.onnx")
    image = random.uniform(-1, 1, IMAGE).astype(np.float32)
    (classes,) = onnxruntime.InferenceSession(folder / "demo.onnx").run(None, {"image": image})
    np.savez(folder / "inputs.npz", image=image)
    np.savez(folder / "outputs.npz", classes=classes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
