"""ONNX files as they come, and as they should not."""

import base64
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hcq
import numpy as np
import onnx
import pytest

DEVICE = "webgpu,limits=default"
SCALED = "(float[2] x) => (float[2] y) { y = Mul(x, w) }"


def weigh(model):
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([3, 4]), "w"))


def run(path, device=DEVICE, **inputs):
    return {name: array.tolist() for name, array in hcq.Model(path, device).run(inputs).items()}


def refused(path, words):
    with pytest.raises(hcq.Error, match=words):
        hcq.Model(path, DEVICE)


@pytest.mark.parametrize("device", [DEVICE, "mock:a630", "mock:gfx1200", "opencl"])
def test_odd_ports(write, device):
    text = """(float[2] x, float[2] w, float[3] unused, float[0,2] none, int64 k) => (float[2] y, float[2] x, float[2] w, float[0,2] less, int64 j)
        { y = Mul(x, w) less = Relu(none) j = Neg(k) }"""
    found = run(write(text, weigh), device, x=[1, 2], unused=[0, 0, 0], none=np.zeros((0, 2)), k=2**40)
    assert found == {"y": [3, 8], "x": [1, 2], "w": [3, 4], "less": [], "j": -(2**40)}


@pytest.mark.parametrize("device", [DEVICE, "mock:a630", "mock:gfx1200"])
def test_names_stay_text(write, device):
    name = '*/ "; }\n#error \\ \0 ü/..'

    def rename(model):
        model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = name
        model.graph.output[0].name = model.graph.node[0].output[0] = name * 2

    assert run(write("(float[1] x) => (float[1] y) { y = Neg(x) }", rename), device, **{name: [1]}) == {name * 2: [-1]}


def test_celu_takes_a_negative_alpha(write):
    found = run(write("(float[3] x) => (float[3] y) { y = Celu<alpha=-1.0>(x) }"), x=[0, 3, -4])
    np.testing.assert_allclose(found["y"], [0, 3, 1 - np.exp(4)], rtol=1e-5)


def test_external_weights_stay_inside_the_folder(write, tmp_path):
    path = write(SCALED, weigh, save_as_external_data=True, size_threshold=0, location="weights.bin")
    assert run(path, x=[1, 1]) == {"y": [3, 4]}
    model, inner = onnx.load(path, load_external_data=False), tmp_path / "inner"
    inner.mkdir()
    (inner / "link.bin").symlink_to(tmp_path / "weights.bin")
    for location in ["../weights.bin", str(tmp_path / "weights.bin"), "link.bin"]:
        model.graph.initializer[0].external_data[0].value = location
        (inner / "model.onnx").write_bytes(model.SerializeToString())
        refused(inner / "model.onnx", "outside")


def test_bad_graphs_name_their_node(write):
    refused(write("(float[2] x) => (float[2] y) { a = Add(x, y) y = Neg(a) }"), "cycle")
    refused(write(SCALED), '"y".*"w"')
    refused(write(SCALED, lambda model: (weigh(model), model.graph.initializer[0].dims.append(2))), '"y".*"w"')
    refused(write("(float[99] x) => (float[N] y) { n = ArgMax(x) y = ConstantOfShape(n) }"), '"y".*depends on data')
    refused(write("(float[99999,99999] x) => (float[99999,99999] y) { y = Neg(x) }"), "limit")
    refused(
        write("(float[2,2] x) => (float y) { d = Det(x) y = Bernoulli(d) }"), 'Bernoulli in \\["y"\\]; Det in \\["d"\\]'
    )


def test_bad_files_are_named(write):
    path = write(SCALED, weigh)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        refused(path, "ONNX|opset")
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    refused(path, "LFS")
    path.write_bytes(pickle.dumps({"a": 1}, protocol=5))
    refused(path, "pickle")


@pytest.mark.parametrize("device", [DEVICE, "mock:a630", "mock:gfx1200", "opencl"])
def test_an_index_out_of_range_stays_inside(write, device):
    path = write("(float[3] x, int64[4] i) => (float[4] y) { y = Gather(x, i) }")
    assert run(path, device, x=[1, 2, 3], i=[-1, 3, -(2**40), 2**32]) == {"y": [3, 3, 1, 3]}


def test_the_slices_are_data_and_never_run(write, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    def load(value, protocol):
        text = base64.encodebytes(pickle.dumps(value, protocol)).decode()
        return hcq.Model(
            write(
                "(float[9] x) => (float[9] y) { y = Neg(x) }",
                lambda model: onnx.helper.set_model_props(model, {"output_slices": text}),
            ),
            DEVICE,
        )

    for protocol in range(2, 6):
        assert load({"a": slice(None, 3), "b": slice(-2, None)}, protocol).slices == {
            "a": slice(0, 3),
            "b": slice(7, 9),
        }
        with pytest.raises(hcq.InvalidError, match="output_slices"):
            assert load({"a": Trap()}, protocol).slices
    assert not (tmp_path / "ran").exists()


def test_webgpus_default_limits(write):
    """More workgroups than one axis takes, more inputs than one kernel binds, and a tensor that no binding holds."""
    x = np.resize(np.arange(-100, 100, dtype=np.int8), (2, 17_000_001))
    found = hcq.Model(write("(int8[2,17000001] x) => (int8[17000001,2] y) { y = Transpose(x) }"), DEVICE).run({"x": x})
    np.testing.assert_array_equal(found["y"], x.T)
    names = [f"x{number}" for number in range(30)]
    path = write(
        f"({', '.join(f'float[1] {name}' for name in names)}) => (float[1] y) {{ y = Sum({', '.join(names)}) }}"
    )
    assert run(path, **{name: [2] for name in names}) == {"y": [60]}
    refused(write("(float[50000000] x) => (float[50000000] y) { y = Neg(x) }"), "200000000")


def test_the_cache_survives_rivals_and_damage(models, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def compiled(name):
        hcq.compile(models / "toy.onnx", "gfx1200", tmp_path / name)
        return Path(tmp_path, name).read_bytes()

    with ThreadPoolExecutor() as pool:
        (first,) = set(pool.map(compiled, "abcd"))
    entries = list((tmp_path / "hcq").iterdir())
    inodes = [entry.stat().st_ino for entry in entries]
    assert entries and compiled("e") == first and inodes == [entry.stat().st_ino for entry in entries]
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-40])
    assert compiled("f") == first
