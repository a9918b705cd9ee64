import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import hcq
import pytest
from reference import STRAIGHT, Modeld, controls, distance, warped

NAME = f"hcqtest{os.getpid()}"
LAYOUT = hcq.Nv12.padded(1344, 760)


@pytest.fixture(autouse=True)
def tidy():
    yield
    for path in [*Path("/dev/shm").glob(f"msgq_visionipc_{NAME}_*"), Path(f"/tmp/visionipc_{NAME}")]:
        path.unlink(missing_ok=True)


@contextmanager
def server(flaw=""):
    command = [sys.executable, Path(__file__).with_name("camera_server.py"), NAME, flaw]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def send(number, cameras="0 1"):
            print(number, cameras, file=process.stdin, flush=True)
            assert process.stdout.readline() == "sent\n"

        assert process.stdout.readline() == "ready\n"
        yield send


def test_200_frames_through_both_gpus(models):
    model = models / "driving-tiny.onnx"
    runner = hcq.Runner(model, LAYOUT, "mock:gfx1200,late=1", warp_device="mock:a630,late=2")
    reference = Modeld(model, hidden=slice(2066, 2578))
    with server() as send:
        cameras = hcq.Cameras(NAME)
        for number in range(200):
            send(number)
            frames = cameras.receive(10)
            assert [(frame.frame_id, frame.layout) for frame in frames] == [(number, LAYOUT)] * 2
            answer = runner.run(frames, STRAIGHT, **controls(number))
            assert distance(answer.output, reference.run(warped(number % 7, LAYOUT), **controls(number))) < 5e-3


def test_it_pairs_the_newest_frames_and_survives_a_restart():
    cameras, descriptors = hcq.Cameras(NAME), []
    assert cameras.receive(0.01) is None
    for first in (500, 0, 7):
        with server() as send:
            assert cameras.receive(0.01) is None
            send(first, "0")
            assert cameras.receive(0.01) is None
            send(first + 1, "1")
            assert cameras.receive(0.01) is None
            send(first + 1, "0")
            assert [frame.frame_id for frame in cameras.receive()] == [first + 1] * 2
            for number in (2, 3, 4):
                send(first + number)
            assert [frame.frame_id for frame in cameras.receive()] == [first + 4] * 2
            descriptors.append(len(os.listdir("/proc/self/fd")))
    assert len(set(descriptors)) == 1


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ("reply", "reply is malformed"),
        ("stride", "stride 1000"),
        ("short buffer", "too short"),
        ("index", "buffer 99"),
        ("length", "malformed announcement"),
    ],
)
def test_a_malformed_message_is_named(flaw, words):
    with server(flaw) as send, pytest.raises(hcq.InvalidError, match=words):
        cameras = hcq.Cameras(NAME)
        send(0)
        cameras.receive()


def test_drive_counts_what_it_drops(models):
    command = [
        sys.executable,
        "-m",
        "hcq",
        "drive",
        models / "toy.onnx",
        "-d",
        "mock:a630",
        "--camera",
        NAME,
        "--frames",
        "3",
        "--json",
    ]
    with server() as send, subprocess.Popen(command, stdout=subprocess.PIPE) as drive:
        for number in range(0, 2000, 2):
            send(number)
            time.sleep(0.05)
            if drive.poll() is not None:
                break
        summary = json.load(drive.stdout)
    assert summary["frames"] == 3 and summary["dropped"] >= 2
