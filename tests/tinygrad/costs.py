"""Usage: costs.py MODEL.onnx. Prints tinygrad's instructions and memory traffic for one frame. Run through `under`."""

import sys

import numpy as np
from stand_in import total
from tinygrad import Context, Device, Tensor, TinyJit
from tinygrad.nn.onnx import OnnxRunner

COUNTS = ("dispatches", "instructions", "memory_bytes")
# openpilot's, from its modeld/SConscript.
SETTINGS = {"IMAGE": 1, "NOLOCALS": 1, "OPENPILOT_HACKS": 1} if Device.DEFAULT == "QCOM" else {}

with Context(FLOAT16=1, JIT_BATCH_SIZE=0, **SETTINGS):
    model = OnnxRunner(sys.argv[1]).to(Device.DEFAULT)
    jit = TinyJit(lambda **inputs: next(iter(model(inputs).values())).contiguous().realize(), prune=True)
    inputs = {name: Tensor(np.ones(port.shape, port.dtype.fmt)).realize() for name, port in model.graph_inputs.items()}
    # Only the third call leaves out the kernels that prepare the weights.
    for _ in range(3):
        before = [total(count) for count in COUNTS]
        jit(**inputs)
        Device.default.synchronize()
print({count: total(count) - start for count, start in zip(COUNTS, before, strict=True)})
