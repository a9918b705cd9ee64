"""What Python adds to a camera frame: the time of a call that Rust refuses at once, and of wrapping an answer."""

import os
import timeit
from functools import partial
from pathlib import Path

import hcq
import numpy as np

layout = hcq.Nv12.padded(1928, 1208)
runner = hcq.Runner(Path(os.environ["HCQ_TEST_MODELS"], "toy.onnx"), layout, "mock:a630")
frames, matrices = [hcq.Frame(hcq.SharedMemory(4_804_608), layout)] * 2, [np.eye(3, dtype=np.float32)] * 2
run = partial(
    runner.run, frames, matrices, desire=np.full(8, np.nan), traffic_convention=np.zeros(2), action_t=np.zeros(2)
)
output = np.zeros(2580, np.float32)


def frame() -> None:
    """An upper bound, since making the error is counted too."""
    try:
        run()
    except hcq.InvalidError:
        hcq.Answer(output.copy(), {}, False, None)


print(f"{min(timeit.repeat(frame, number=10_000, repeat=5)) * 100:.1f} us")
