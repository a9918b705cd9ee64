"""tinygrad's own drivers and kernels must give numpy's results on the mock. Run through `under`."""

import os
import unittest

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from stand_in import total
from tinygrad import Device, Tensor, TinyJit, dtypes
from tinygrad.helpers import is_image_shape
from tinygrad.nn.onnx import OnnxRunner
from tinygrad.uop.ops import Ops

RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, dtype=np.float32)


def convolve(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A 3x3 convolution that keeps the size."""
    windows = sliding_window_view(np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weights)


class Case(unittest.TestCase):
    def setUp(self) -> None:
        """Whatever the result, it must have come from the mock."""
        before = total("dispatches")
        self.addCleanup(lambda: self.assertGreater(total("dispatches"), before))

    def assert_close(self, found: Tensor, expected: np.ndarray, tolerance: float = 1e-5) -> None:
        self.assertEqual(found.device, Device.DEFAULT)
        self.assertEqual(found.shape, expected.shape)
        error = np.linalg.norm(found.numpy().astype(np.float64) - expected) / np.linalg.norm(expected)
        self.assertLessEqual(error, tolerance)


class Operators(Case):
    def test_element_wise(self) -> None:
        a, b = normal(37, 19), normal(19)
        found = (Tensor(a) * Tensor(b)).exp().sqrt() + Tensor(a).relu() / (Tensor(b).abs() + 1).log()
        self.assert_close(found, np.sqrt(np.exp(a * b)) + np.maximum(a, 0) / np.log(np.abs(b) + 1))

    def test_integers(self) -> None:
        a = RANDOM.integers(-1000, 1000, 100, dtype=np.int32)
        np.testing.assert_array_equal((Tensor(a) * 3 // 7 ^ 5).numpy(), a * 3 // 7 ^ 5)

    def test_reductions(self) -> None:
        a = normal(33, 1024)
        self.assert_close(Tensor(a).sum(axis=1), a.sum(axis=1))
        self.assert_close(Tensor(a).max(axis=0), a.max(axis=0))
        self.assertEqual(Tensor(a).argmax().item(), a.argmax())

    def test_matrix_products(self) -> None:
        for rows, inner, columns in [(64, 64, 64), (17, 50, 23), (1, 256, 128)]:
            a, b = normal(rows, inner), normal(inner, columns)
            self.assert_close(Tensor(a) @ Tensor(b), a @ b)

    def test_convolution(self) -> None:
        image, weights = normal(2, 5, 12, 14), normal(7, 5, 3, 3)
        self.assert_close(Tensor(image).conv2d(Tensor(weights), padding=1), convolve(image, weights))

    def test_softmax(self) -> None:
        a = normal(9, 130)
        self.assert_close(Tensor(a).softmax(), np.exp(a) / np.exp(a).sum(axis=1, keepdims=True))

    def test_half_precision(self) -> None:
        a, b = normal(32, 64).astype(np.float16), normal(64, 32).astype(np.float16)
        found = (Tensor(a) @ Tensor(b)).relu() + Tensor(a)[:, :32]
        self.assertEqual(found.dtype, dtypes.half)
        self.assert_close(found, np.maximum(a.astype(np.float32) @ b, 0) + a[:, :32], 2e-3)

    def test_copies_of_several_chunks(self) -> None:
        a = normal(300_001)
        np.testing.assert_array_equal((-Tensor(a)).numpy(), -a)

    def test_jit_replay(self) -> None:
        first, second = normal(16, 32), normal(32, 8)
        layers = [Tensor(first).realize(), Tensor(second).realize()]
        network = TinyJit(lambda x: ((x @ layers[0]).relu().contiguous() @ layers[1]).realize())
        # The first call runs, the second records, and the others replay.
        for _ in range(5):
            x = normal(4, 16)
            self.assert_close(network(Tensor(x).realize()), np.maximum(x @ first, 0) @ second)
        # A replay is one submission for both kernels.
        last = Tensor(normal(4, 16)).realize()
        Device.default.synchronize()
        before = [total("submissions"), total("dispatches")]
        network(last)
        Device.default.synchronize()
        self.assertEqual([total("submissions"), total("dispatches")], [before[0] + 1, before[1] + 2])


class Images(Case):
    """For the Adreno, with IMAGE=1."""

    def test_convolution_and_product_through_textures(self) -> None:
        image, weights, matrix = normal(1, 16, 16, 16), normal(16, 16, 3, 3), normal(256, 64)
        constants = [Tensor(weights).realize(), Tensor(matrix).realize()]
        network = TinyJit(lambda x: (x.conv2d(constants[0], padding=1).reshape(16, 256) @ constants[1]).realize())
        for _ in range(3):
            found = network(Tensor(image).realize())
            self.assert_close(found, convolve(image, weights).reshape(16, 256) @ matrix)
        assert network.captured is not None
        programs = [it.to_elf() for it in network.captured.linear.toposort() if it.op is Ops.PROGRAM]
        self.assertTrue(any(is_image_shape(shape) for it in programs for *_, shape in it.signature))


class DriverMonitoring(Case):
    def test_model(self) -> None:
        import onnxruntime

        path = os.environ["MODEL"]
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        inputs = {it.name: normal(*it.shape) for it in session.get_inputs()}
        found = OnnxRunner(path).to(Device.DEFAULT)({name: Tensor(array) for name, array in inputs.items()})
        for tensor, expected in zip(found.values(), session.run(None, inputs), strict=True):
            self.assert_close(tensor, expected, 1e-4)


if __name__ == "__main__":
    unittest.main()
