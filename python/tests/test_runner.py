import hcq
import numpy as np
import pytest
from reference import STRAIGHT, Modeld, controls, distance, frame_bytes, warp, warped

LAYOUT = hcq.Nv12.padded(1344, 760)
HIDDEN = slice(2066, 2578)


def frames(number):
    return [hcq.Frame(frame_bytes(number, camera, LAYOUT), LAYOUT) for camera in (0, 1)]


def step(runner, number, **changes):
    return runner.run(frames(number), STRAIGHT, **controls(number) | changes)


def expect(reference, number, **changes):
    return reference.run(warped(number % 7, LAYOUT), **controls(number) | changes)


@pytest.mark.parametrize("device", ["mock:a630,late=1", "mock:gfx1100,late=2", "webgpu", "opencl"])
@pytest.mark.parametrize("names", [["toy"], ["toy-vision", "toy-policy"]])
def test_the_history_is_modelds(models, device, names):
    files = [models / f"{name}.onnx" for name in names]
    runner, reference = hcq.Runner(files, LAYOUT, device), Modeld(*files)
    for number in range(110):
        answer = step(runner, number)
        np.testing.assert_array_equal(answer.output, expect(reference, number))
    assert list(answer) == ["hidden_state", "past", "pixels", "rest"]
    assert answer["past"].any() and (answer.from_big, answer.fallback) == (False, None)


def test_driver_monitoring(models):
    matrix, data = [[0.8, 0, -20.25], [0, 0.8, 3.25], [0, 0, 1]], frame_bytes(0, 0, LAYOUT)
    answer = hcq.Runner(models / "toy-driver.onnx", LAYOUT, "mock:a630").run(
        [hcq.Frame(data, LAYOUT)], [matrix], calib=[1, 2, 3]
    )
    np.testing.assert_array_equal(answer["outputs"], [*warp(data, LAYOUT, matrix, True)[0].ravel()[5::10037], 1, 2, 3])


@pytest.mark.parametrize("name", ["driving-tiny", "driving-tiny-state"])
def test_the_small_model_takes_over_with_its_images(models, name):
    small, big = models / f"{name}.onnx", hcq.BigModel(models / "toy-fragile.onnx", "mock:gfx1200")
    runner = hcq.Runner(small, LAYOUT, "mock:a630", big=big)
    assert runner.wait_for_big() is None
    references = {False: Modeld(small, hidden=HIDDEN), True: Modeld(big.model)}
    for number in range(14):
        changes = {"action_t": [1, 0]} if number == 7 else {}
        answer = step(runner, number, **changes)
        assert answer.from_big == (number < 7)
        assert distance(answer.output, expect(references[answer.from_big], number, **changes)) < 5e-3
        references[not answer.from_big].keep(warped(number % 7, LAYOUT), controls(number)["desire"])
    assert "not finite" in answer.fallback
    assert runner.telemetry()["hotspot_celsius"] == 61

    runner.retry()
    assert runner.wait_for_big() is None
    assert [step(runner, number).from_big for number in range(14, 20)] == [False] * 4 + [True] * 2


def test_a_missing_big_gpu_leaves_the_small_model(models):
    runner = hcq.Runner(
        models / "toy.onnx", LAYOUT, "mock:a630", big=hcq.BigModel(models / "toy.onnx", "mock:gfx1200,unplug=1")
    )
    assert "unplugged" in runner.wait_for_big()
    assert not step(runner, 0).from_big


def test_bad_input_leaves_the_history(models):
    runner, reference = hcq.Runner(models / "toy.onnx", LAYOUT, "mock:a630"), Modeld(models / "toy.onnx")
    good, wider = frames(0)[0], LAYOUT._replace(stride=1344)
    mistakes = [
        ("too short", [good, good._replace(data=good.data[:-1])], STRAIGHT, {}),
        ("stride: 1344", [good, good._replace(layout=wider)], STRAIGHT, {}),
        ("matrix of frame 1 is not finite", [good] * 2, [np.eye(3), np.full((3, 3), np.nan)], {}),
        ("takes 2 frame", [good], STRAIGHT[:1], {}),
        ("action_t is not finite", [good] * 2, STRAIGHT, {"desire": np.ones(8), "action_t": [np.inf, 0]}),
        ("desire has the shape", [good] * 2, STRAIGHT, {"desire": [1]}),
    ]
    for number, (words, views, matrices, inputs) in enumerate(mistakes * 2):
        with pytest.raises(hcq.InvalidError, match=words):
            runner.run(views, matrices, **inputs)
        np.testing.assert_array_equal(step(runner, number).output, expect(reference, number))


def test_when_both_fail_there_is_no_answer(models):
    fragile = models / "toy-fragile.onnx"
    runner = hcq.Runner(fragile, LAYOUT, "mock:a630", big=hcq.BigModel(fragile, "mock:gfx1201"))
    assert runner.wait_for_big() is None and step(runner, 0).from_big
    with pytest.raises(hcq.NotFiniteError):
        step(runner, 1, action_t=[1, 1])
    assert np.isfinite(step(runner, 2).output).all()


def test_another_kind_of_model_is_refused(models):
    with pytest.raises(hcq.InvalidError, match='"img".*none of those that modeld feeds'):
        hcq.Runner(models / "resnet18.onnx", LAYOUT, "opencl")
