"""Times hcq and PyTorch on one NVIDIA GPU, and writes the table and the chart of docs/performance.md."""

import argparse
import importlib
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import other_models

MODELS = ["driving", "driver-monitoring", "driving-big", "resnet18-random", "mobilenet", "encoder"]
HEADER = """| Model | Device | Replay | Peer | Ratio | Frame | Peer | Ratio | With the copy | Error | First result | Peer |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("hcq", help="a release build of the command")
parser.add_argument("scripts", type=Path, help="the folder of make_models.py, peers.py and the driver-monitoring model")
parser.add_argument("folder", type=Path, help="gets the models, peers.md and peers.svg")
arguments = parser.parse_args()
sys.path.append(str(arguments.scripts))
makers, peers = map(importlib.import_module, ["make_models", "peers"])


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=False).stdout


def prepare(name: str) -> None:
    path = arguments.folder / f"{name}.onnx"
    if name == "driver-monitoring":
        shutil.copyfile(arguments.scripts / "openpilot_0.8.9_dmonitoring.onnx", path)
    elif hasattr(other_models, name):
        onnx.save(getattr(other_models, name)(makers.Graph(np.float32)), path)
    else:
        run(sys.executable, makers.__file__, arguments.folder, name)
    inputs = peers.sample_inputs(onnx.load(path).graph)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    np.savez(path.with_suffix(".in.npz"), **inputs)
    np.savez(path.with_suffix(".out.npz"), **{session.get_outputs()[0].name: session.run(None, inputs)[0]})
    build(name, "cuda")
    build(name, "webgpu")


def build(name: str, device: str, *options: object) -> None:
    path = arguments.folder / name
    options += ("--fp16", "--sample", f"{path}.in.npz", f"{path}.out.npz")
    run(arguments.hcq, "compile", f"{path}.onnx", "--device", device, "-o", f"{path}.{device}", *options)


def ours(name: str, device: str) -> Any:
    path = arguments.folder / f"{name}.{device}"
    verdict = json.loads(run(arguments.hcq, "verify", path, "--device", device, "--json"))
    return (
        json.loads(run(arguments.hcq, "bench", path, "--device", device, "--frames", 300, "--json"))
        | verdict["outputs"][0]
    )


def compare(our_time: float, their_time: float) -> list[str]:
    return [f"{our_time:.3f}", f"{their_time:.3f}", f"**{their_time / our_time:.2f}**"]


def chart(pairs: dict[str, tuple[float, float]]) -> str:
    scale, parts = 400 / max(theirs for _, theirs in pairs.values()), []
    for row, (name, times) in enumerate(pairs.items()):
        parts.append(f'<text x="130" y="{55 + 44 * row}" text-anchor="end">{name}</text>')
        for place, (who, colour) in enumerate([("hcq", "#0969da"), ("torch.compile", "#afb8c1")]):
            y, width = 34 + 44 * row + 17 * place, times[place] * scale
            parts.append(f'<rect x="140" y="{y}" width="{width:.0f}" height="15" fill="{colour}"/>')
            parts.append(f'<text x="{146 + width:.0f}" y="{y + 12}">{times[place]:.3f} {who}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{40 + 44 * len(pairs)}" font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/><text x="140" y="20">One replay in float16, in milliseconds</text>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


arguments.folder.mkdir(exist_ok=True)
with ThreadPoolExecutor() as pool:
    list(pool.map(prepare, MODELS))
table = HEADER
pairs: dict[str, tuple[float, float]] = {}
for model in MODELS:
    line = run(sys.executable, peers.__file__, "torch-compile", arguments.folder / f"{model}.onnx")
    ready, replay, frame = map(float, re.findall(r"(?:ready|device|frame) ([\d.]+)", line))
    for device, note in [("cuda", ""), *[("cuda", ", tuned")] * (model == "driving-big"), ("webgpu", "")]:
        if note:
            build(model, device, "--tune", "--budget", 40)
        it = ours(model, device)
        pairs.setdefault(model, (it["replay_ms"], replay))
        cells = [model, f"`{device}`{note}", *compare(it["replay_ms"], replay), *compare(it["in_place_ms"], frame)]
        cells += [f"{it['frame_ms']:.3f}", f"{it['error']:.1e}", f"{it['first_result_ms'] / 1000:.2f} s"]
        table += f"| {' | '.join(cells)} | {ready:.0f} s |\n"
print(table)
(arguments.folder / "peers.md").write_text(table)
(arguments.folder / "peers.svg").write_text(chart(pairs))
