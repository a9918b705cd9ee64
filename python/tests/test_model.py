import signal
import subprocess
import sys
import threading
import time

import hcq
import numpy as np
import pytest
from reference import distance

DOUBLE = "(float[N,3] x) => (float[N,3] y) { y = Add(x, x) }"
COUNTER = "(float[2] x, float[2] sum) => (float[2] y, float[2] next_sum) { next_sum = Add(sum, x) y = Neg(sum) }"


@pytest.mark.parametrize("device", ["mock:a630", "mock:gfx1200", "opencl"])
def test_it_gives_onnxruntimes_outputs(models, device):
    model = hcq.Model(models / "driving-tiny.onnx", device=device)
    found = model.run(np.load(models / "driving-tiny.inputs.npz"))["outputs"]
    assert distance(found, np.load(models / "driving-tiny.outputs.npz")["outputs"]) < 5e-3
    assert (found.dtype, found.shape, model.slices["pad"]) == (np.float16, (1, 2580), slice(2578, 2580))


def test_arrays_come_in_any_order_and_fix_open_dimensions(write):
    model, x = hcq.Model(write(DOUBLE), "mock:a630"), np.arange(6.0).reshape(3, 2).T
    for given in (x, x.astype(">f4"), x.astype(np.float32)[::-1], x.tolist()):
        np.testing.assert_array_equal(model.run({"x": given})["y"], 2 * np.asarray(given))
    assert model.inputs == [("x", np.float32, (2, 3))]
    for inputs, words in [
        ({"x": x.T}, "shape"),
        ({"x": x.astype(np.int8)}, "int8"),
        ({"z": x}, '"z"'),
        ({"x": 1j}, "complex"),
    ]:
        with pytest.raises(hcq.InvalidError, match=words):
            model.run(inputs)


def test_states_stay_and_can_be_set(write, tmp_path):
    hcq.compile(write(COUNTER), "gfx1201", tmp_path / "counter.hcq")
    model = hcq.Model(tmp_path / "counter.hcq", "mock:gfx1201")
    assert [model.run({"x": [1, 2]})["y"].tolist() for _ in range(3)] == [[0, 0], [-1, -2], [-2, -4]]
    model.submit({"sum": [10, 10]})
    assert model.state("sum").tolist() == [11, 12]
    model.reset_states()
    assert not model.state("sum").any()


def test_exceptions_are_typed(write, tmp_path):
    path = write(COUNTER)
    with pytest.raises(hcq.FileError):
        hcq.Model(tmp_path / "missing.onnx", "mock:a630")
    with pytest.raises(hcq.UnavailableError):
        hcq.Model(path, "mock:gfx1200,unplug=1")
    with pytest.raises(hcq.DeadlineError):
        hcq.Model(path, "mock:gfx1200,hang=1,timeout=0.2").run({"x": [1, 2]})
    with pytest.raises(hcq.UnsupportedError, match="Det"):
        hcq.Model(write("(float[2,2] x) => (float y) { y = Det(x) }"), "mock:a630")


def test_other_threads_run_during_a_wait(write):
    model, ticks = hcq.Model(write(COUNTER), "mock:a630,hang=1,timeout=1"), []
    threading.Timer(0.1, lambda: ticks.append(time.monotonic())).start()
    with pytest.raises(hcq.DeadlineError):
        model.run({"x": [1, 2]})
    assert ticks


def test_ctrl_c_ends_a_wait(write):
    script = f"import hcq; m = hcq.Model({str(write(COUNTER))!r}, 'mock:a630,hang=1'); m.submit({{'x': [1, 2]}}); print(flush=True); m.wait()"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]


def test_the_command_and_its_mock_library_are_in_the_package():
    command = [sys.executable, "-m", "hcq"]
    listing = subprocess.check_output([*command, "mock", "--device", "mock:a630", "--", *command, "devices"], text=True)
    assert "Adreno" in listing.split("kgsl")[1].splitlines()[0]
    assert ("mock:a630", True) in [entry[:2] for entry in hcq.devices()]
