import hcq
import numpy as np
import pytest
from reference import frame_bytes, warp

DEVICES = ["mock:a630", "mock:gfx1100", "mock:gfx1200,late=1", "mock:gfx1201", "webgpu", "opencl"]
LAYOUTS = [hcq.Nv12.padded(1928, 1208), hcq.Nv12.padded(1344, 760)]
TILTED = [[2.9, 0.11, 180.4], [-0.07, 2.95, 310.2], [2e-5, 1.3e-4, 1]]
BEYOND_EVERY_EDGE = [[5.3, 0.4, -400], [0.3, 7.1, -350], [1e-4, 0, 0.98]]


def shared(data):
    memory = hcq.SharedMemory(len(data) + 8)
    memory.write(0, data.tobytes())
    return memory


def check(warper, layout, matrices, wrap, driver=False):
    pictures = [frame_bytes(0, camera, layout) for camera in range(len(matrices))]
    found = warper.run([hcq.Frame(wrap(data), layout) for data in pictures], matrices)
    for planes, data, matrix in zip(found, pictures, matrices, strict=True):
        wanted, tied = warp(data, layout, matrix, driver)
        assert tied.mean() < 0.02
        np.testing.assert_array_equal(planes[~tied], wanted[~tied])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("device", DEVICES)
def test_it_equals_numpy(device, layout):
    assert layout[2:] in [(2048, 2_490_368), (1408, 1_081_344)]
    driving = hcq.Warp(layout, device)
    check(driving, layout, [TILTED, BEYOND_EVERY_EDGE], shared)
    check(driving, layout, [np.zeros((3, 3)), TILTED], lambda data: data)
    check(
        hcq.Warp(layout, device, driver=True),
        layout,
        [[[1.31, 0.02, -30], [0.01, 1.27, -9], [0, 1e-5, 1]]],
        shared,
        True,
    )
    for dtype in (np.float16, np.float32):
        check(hcq.Warp(layout, device, dtype=dtype), layout, [TILTED, TILTED], lambda data: data.tobytes())


@pytest.mark.parametrize("device", DEVICES)
def test_no_finite_matrix_reads_outside_the_frame(device):
    layout = hcq.Nv12(6, 4, 6, 24)
    frames = [hcq.Frame(np.full(36, 9, np.uint8), layout)] * 2
    assert (hcq.Warp(layout, device).run(frames, [np.full((3, 3), 3e38), np.diag([-3e38, 3e38, 1e-38])]) == 9).all()


def test_bad_layouts_and_descriptors_are_named():
    for layout, words in [
        ((64, 32, 60, 2048), "stride 60"),
        ((64, 32, 128, 2048), "chroma starts"),
        ((63, 32, 64, 2048), "even"),
    ]:
        with pytest.raises(hcq.InvalidError, match=words):
            hcq.Warp(hcq.Nv12(*layout), "mock:a630")
    with pytest.raises(hcq.InvalidError, match="descriptor 999 is closed"):
        hcq.SharedMemory.open(999)
