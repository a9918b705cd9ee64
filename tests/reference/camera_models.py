"""Tiny models with the interfaces of openpilot's, whose outputs show what they were fed."""

import base64
import pickle
from pathlib import Path

import onnx
import onnx.parser

# Some bytes of each of the 24 planes.
PIXELS = """
    joined = Concat<axis=1>(img, big_img)
    floats = Cast<to=1>(joined)
    sparse = MaxPool<kernel_shape=[1, 1], strides=[67, 101]>(floats)
    pixels = Flatten(sparse)
    first = Constant<value=int64[4]{7, 50, 99, 143}>()
    hidden = Gather<axis=1>(pixels, first)
"""
POLICY = """
    past = Flatten(features_buffer)
    wide = Cast<to=1>(desire_pulse)
    desires = Flatten(wide)
"""
IMAGES = "uint8[1,12,128,256] img, uint8[1,12,128,256] big_img"
CONTROLS = "float16[1,25,8] desire_pulse, float[1,2] traffic_convention, float[1,2] action_t"
SINGLE = f"({IMAGES}, float[1,24,4] features_buffer, {CONTROLS}) => (float[1,448] outputs)"
SLICES = {"hidden_state": slice(0, 4), "pixels": slice(4, 148), "past": slice(148, 244), "rest": slice(244, None)}
MODELS = {
    "toy": (
        f"{SINGLE} {{ {PIXELS} {POLICY} outputs = Concat<axis=1>(hidden, pixels, past, desires, traffic_convention, action_t) }}",
        SLICES,
    ),
    # It gives an infinity when `action_t` is 1.
    "toy-fragile": (
        f"""{SINGLE} {{ {PIXELS} {POLICY}
            one = Constant<value=float{{1}}>()
            gap = Sub(one, action_t)
            steep = Div(one, gap)
            outputs = Concat<axis=1>(hidden, pixels, past, desires, traffic_convention, steep) }}""",
        SLICES,
    ),
    "toy-vision": (
        f"({IMAGES}) => (float[1,148] outputs) {{ {PIXELS} outputs = Concat<axis=1>(hidden, pixels) }}",
        {"hidden_state": slice(0, 4), "pixels": slice(4, 148)},
    ),
    "toy-policy": (
        f"""(float[1,25,4] features_buffer, {CONTROLS}) => (float[1,304] outputs)
            {{ {POLICY} outputs = Concat<axis=1>(past, desires, traffic_convention, action_t) }}""",
        {"past": slice(0, 100), "rest": slice(100, None)},
    ),
    "toy-driver": (
        """(float[1,1382400] input_img, float[1,3] calib) => (float[1,141] outputs) {
            start = Constant<value=int64[1]{5}>()
            end = Constant<value=int64[1]{1382400}>()
            axis = Constant<value=int64[1]{1}>()
            step = Constant<value=int64[1]{10037}>()
            pixels = Slice(input_img, start, end, axis, step)
            outputs = Concat<axis=1>(pixels, calib) }""",
        {},
    ),
}


def write(folder: Path) -> None:
    for name, (graph, slices) in MODELS.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> toy {graph}')
        if slices:
            onnx.helper.set_model_props(model, {"output_slices": base64.b64encode(pickle.dumps(slices)).decode()})
        onnx.save(model, folder / f"{name}.onnx")
