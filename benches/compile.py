"""Usage: compile.py HCQ. Times the compiler on `driving` from HCQ_TEST_MODELS, and on chains of 500 and 5,000 nodes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
import onnx.parser


def measure(cache: Path, *arguments: str | Path) -> str:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.argv[1], "compile", *arguments, "-o", cache / "out.hcq"], env=os.environ | {"XDG_CACHE_HOME": str(cache)}
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("compiling failed")
    return f"{time.perf_counter() - start:.2f} s, {usage.ru_maxrss >> 10} MiB"


def chain(nodes: int, path: Path) -> Path:
    """Blocks of five nodes, each with a constant of its own, so that no two kernels are alike."""
    block = "a{0} = MatMul(x{0}, x0) b{0} = LeakyRelu<alpha={2}>(a{0}) c{0} = Add(b{0}, x{0}) d{0} = Softmax(c{0}) x{1} = Mul(d{0}, c{0})"
    body = " ".join(block.format(number, number + 1, 0.1 + number / 1e4) for number in range(nodes // 5))
    text = (
        f'<ir_version: 8, opset_import: ["" : 17]> chain (float[32,32] x0) => (float[32,32] x{nodes // 5}) {{ {body} }}'
    )
    onnx.save(onnx.parser.parse_model(text), path)
    return path


with tempfile.TemporaryDirectory() as name:
    folder, driving = Path(name), Path(os.environ["HCQ_TEST_MODELS"], "driving.onnx")
    for target in ("a630", "gfx1200", "cuda", "webgpu", "opencl"):
        print("driving", target, *(measure(folder, driving, "--target", target) for _ in ("cold", "cached")), sep=" | ")
    for size in (500, 5000):
        print(
            f"{size} nodes",
            "webgpu",
            measure(folder, chain(size, folder / "chain.onnx"), "--target", "webgpu"),
            sep=" | ",
        )
    costs = json.loads(
        subprocess.check_output([sys.argv[1], "bench", driving, "--device", "mock:gfx1200", "--costs", "--json"])
    )
    print(
        f"driving: {len(costs['kernels'])} kernels, {costs['scratch_bytes']} bytes of scratch for {costs['live_bytes']} live"
    )
