"""Two models that the compiler was not tuned on, with random weights. They use the `Graph` of `make_models.py`."""

from typing import Any

from onnx import TensorProto


def mobilenet(g: Any) -> Any:
    """MobileNetV2's shapes, with Relu."""
    x, channels = g.Relu(g.conv(g.input("img", TensorProto.FLOAT, [1, 3, 224, 224]), 3, 32, 3, 2)), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for growth, out, blocks, stride in stages:
        for block in range(blocks):
            wide = channels * growth
            y = g.Relu(g.conv(x, channels, wide, gain=1.4)) if growth > 1 else x
            y = g.conv(g.Relu(g.conv(y, wide, wide, 3, 1 if block else stride, wide, 1.4)), wide, out)
            x, channels = g.Add(x, y) if block else y, out
    pooled = g.Flatten(g.GlobalAveragePool(g.Relu(g.conv(x, channels, 1280))))
    g.output(g.gemm(pooled, 1280, 1000), "logits", TensorProto.FLOAT, [1, 1000])
    return g.model("mobilenet", 20)


def encoder(g: Any, tokens: int = 128, width: int = 384, heads: int = 12) -> Any:
    """MiniLM's six layers, from the embeddings on."""
    x = g.input("embeddings", TensorProto.FLOAT, [1, tokens, width])
    for _ in range(6):
        q, k, v = (
            g.Transpose(g.Reshape(g.linear(x, width, width), g.ints(1, tokens, heads, width // heads)), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        weights = g.Softmax(g.Mul(g.MatMul(q, k), g.const((width // heads) ** -0.5)), axis=-1)
        mixed = g.Reshape(g.Transpose(g.MatMul(weights, v), perm=[0, 2, 1, 3]), g.ints(1, tokens, width))
        x = g.norm(g.Add(x, g.linear(mixed, width, width)), width)
        x = g.norm(g.Add(x, g.linear(g.gelu(g.linear(x, width, 4 * width)), 4 * width, width)), width)
    g.output(x, "states", TensorProto.FLOAT, [1, tokens, width])
    return g.model("encoder", 20)
