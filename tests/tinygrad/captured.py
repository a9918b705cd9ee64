"""Captures tinygrad's JITs, and replays them through `hcq run` on the same kind of mock. Run through `under`."""

import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import hcq
import numpy as np
from tinygrad import Context, Device, Tensor, TinyJit
from tinygrad.nn.onnx import OnnxRunner

MOCK = "mock:a630" if Device.DEFAULT == "QCOM" else "mock:gfx1200"
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


class Capture(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.folder / "model.hcq"

    def command(self, *words):
        return subprocess.check_output(
            [sys.executable, "-m", "hcq", *words, "--device", MOCK], cwd=self.folder, text=True
        )

    def replay(self, **inputs):
        np.savez(self.folder / "in.npz", **inputs)
        self.command("run", self.path, "--inputs", "in.npz", "--outputs", "out.npz")
        return dict(np.load(self.folder / "out.npz"))

    def test_driver_monitoring(self):
        model = OnnxRunner(os.environ["MODEL"]).to(Device.DEFAULT)
        (name,) = model.graph_inputs
        jit = TinyJit(
            lambda img: next(iter(model({name: img}).values())).cast("float32").contiguous().realize(), prune=True
        )
        with Context(IMAGE=int(MOCK == "mock:a630"), FLOAT16=int(MOCK == "mock:a630")):
            for _ in range(2):
                jit(img=Tensor(normal(1, 6, 320, 160)).realize())
            hcq.capture(jit, self.path, sample={"img": normal(1, 6, 320, 160)})
            image = normal(1, 6, 320, 160)
            wanted = jit(img=Tensor(image).realize()).numpy()
        self.assertEqual(self.replay(img=image)["output"].tobytes(), wanted.tobytes())
        self.command("verify", self.path, "--limit", "0")
        self.assertEqual(b"rgba16_float" in self.path.read_bytes(), MOCK == "mock:a630")

    def test_state_over_20_steps(self):
        weights, memory = Tensor(normal(8, 8)).realize(), Tensor(normal(2, 8)).realize()

        @TinyJit
        def step(x):
            memory.assign(((memory @ weights).contiguous() + x).tanh()).realize()
            return {"sum": memory.sum(axis=0).realize(), "row": (memory * 2).contiguous().realize()[1]}

        for _ in range(2):
            step(Tensor(normal(2, 8)).realize())
        hcq.capture(step, self.path, states={"memory": memory})
        hcq.capture(pickle.loads(pickle.dumps(step)), self.folder / "unpickled.hcq")
        unpickled, state = hcq.Model(self.folder / "unpickled.hcq", MOCK), {}
        for _ in range(20):
            x = normal(2, 8)
            found, again = self.replay(input0=x, **state), unpickled.run({"input0": x})
            for name, tensor in step(Tensor(x).realize()).items():
                self.assertEqual({found[name].tobytes(), again[name].tobytes()}, {tensor.numpy().tobytes()})
            state = {"memory": found["next_memory"]}

    def test_a_jit_that_has_not_run_is_refused(self):
        with self.assertRaisesRegex(hcq.InvalidError, "call it twice"):
            hcq.capture(TinyJit(abs), self.path)


if __name__ == "__main__":
    unittest.main()
