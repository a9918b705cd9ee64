"""modeld's warp and queues in numpy, with onnxruntime for the model. It shares nothing with hcq."""

from functools import cache

import numpy as np
import onnxruntime

# No coordinate of these comes near a tie.
STRAIGHT = (
    [[2.25, 0.25, 90.0625], [-0.25, 2.25, 170.0625], [0, 0, 1]],
    [[0.75, 0, 430.0625], [0, 0.75, 240.0625], [0, 0, 1]],
)


@cache
def picture(seed, size):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def frame_bytes(number, camera, layout):
    return picture(2 * (number % 7) + camera, layout.uv_offset + layout.stride * layout.height // 2)


def sample(plane, matrix, width, height, outside=None):
    """The nearest pixels, and where a coordinate is within 0.001 of a tie."""
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    across, down, depth = np.tensordot(matrix.astype(np.float64), np.stack([x, y, np.ones_like(x)]), 1)
    exact = np.divide([down, across], depth, out=np.zeros((2, height, width)), where=depth != 0)
    rounded = np.rint(exact)
    row, column = (np.clip(rounded[axis], 0, plane.shape[axis] - 1).astype(int) for axis in (0, 1))
    pixels = plane[row, column]
    if outside is not None:
        pixels[(row != rounded[0]) | (column != rounded[1])] = outside
    return pixels, (np.abs(np.abs(exact - rounded) - 0.5) < 0.001).any(axis=0)


def warp(data, layout, matrix, driver=False):
    width, height, stride, uv_offset = layout
    matrix, luma = np.array(matrix, np.float32), data[: stride * height].reshape(height, stride)[:, :width]
    if driver:
        return [part[None] for part in sample(luma, matrix, 1440, 960, outside=16)]
    chroma = data[uv_offset:][: stride * height // 2].reshape(-1, stride)[:, :width]
    halved = matrix * np.array([[1, 1, 0.5], [1, 1, 0.5], [2, 2, 1]], np.float32)
    both = [sample(luma, matrix, 512, 256), *(sample(chroma[:, at::2], halved, 256, 128) for at in (0, 1))]
    return [
        np.stack([y[::2, ::2], y[1::2, ::2], y[::2, 1::2], y[1::2, 1::2], u, v]) for y, u, v in zip(*both, strict=True)
    ]


@cache
def warped(number, layout):
    return np.stack([warp(frame_bytes(number, camera, layout), layout, STRAIGHT[camera])[0] for camera in (0, 1)])


def controls(number):
    desire = np.eye(8)[number // 3 % 8]
    return {"desire": desire, "traffic_convention": np.eye(2)[number % 2], "action_t": [0.2, number % 50 / 100]}


def shifted(queue, entry):
    return np.concatenate([queue[1:], [entry]])


class Modeld:
    """A single model, one with its own state, or a vision model and its policy."""

    def __init__(self, *files, hidden=slice(0, 4)):
        self.sessions = [onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"]) for file in files]
        self.hidden, self.previous_desire, self.states = hidden, np.zeros(8), {}
        self.images = np.zeros((5, 2, 6, 128, 256), np.uint8)
        self.desires, self.features = np.zeros((100, 8)), np.zeros((97, hidden.stop - hidden.start))

    def keep(self, images, desire):
        desire = np.array([0, *desire[1:]])
        self.pulse, self.previous_desire = np.where(desire - self.previous_desire > 0.99, desire, 0), desire
        self.states["state_img_q"] = self.images.swapaxes(0, 1)
        self.images, self.desires = shifted(self.images, images), shifted(self.desires, self.pulse)
        self.features = shifted(self.features, 0 * self.features[0])

    def run(self, images, desire, **others):
        self.keep(images, desire)
        values = {"img": self.images[::4, 0], "big_img": self.images[::4, 1], "new_img": images, "desire": self.pulse}
        values |= {"desire_pulse": self.desires.reshape(25, 4, 8).max(axis=1)} | others | self.states
        outputs = []
        for session in self.sessions:
            feed = {}
            for port in session.get_inputs():
                kind = {"tensor(float)": np.float32, "tensor(float16)": np.float16}.get(port.type, np.uint8)
                value = (
                    self.features[::4][: port.shape[1]]
                    if port.name == "features_buffer"
                    else values.get(port.name, np.zeros(port.shape))
                )
                feed[port.name] = np.asarray(value, kind).reshape(port.shape)
            results = dict(zip((port.name for port in session.get_outputs()), session.run(None, feed), strict=True))
            outputs.append(results.pop("outputs").ravel().astype(np.float32))
            self.states = {name.removeprefix("next_"): value for name, value in results.items()}
            self.features[-1] = outputs[0][self.hidden]
        return np.concatenate(outputs)


def distance(found, wanted):
    return np.linalg.norm(found.astype(np.float64) - wanted) / np.linalg.norm(wanted.astype(np.float64))
