"""Measures tinygrad's transfers, ioctls and host time on a mock, and prints them as JSON. Run through `under`.

The cases are those of benches/counts.rs and benches/host.rs, under the same names.
"""

import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from stand_in import total
from tinygrad import Device, Tensor, TinyJit
from tinygrad.codegen import to_program
from tinygrad.engine.realize import get_runtime
from tinygrad.runtime.support.hcq import FileIOInterface
from tinygrad.runtime.support.usb import USB3

Work = Callable[[], object]
OVER_USB = Device.DEFAULT == "AMD"
WORDS = 64
INPUT_WORDS, OUTPUT_WORDS = (400 << 10) // 4, (26 << 10) // 4


def calls(work: Work, runs: int = 1) -> float:
    """The mean number of transfers or ioctls."""
    count = "transfers" if OVER_USB else "ioctls"
    start = total(count)
    for _ in range(runs):
        work()
    return (total(count) - start) / runs


class HostClock:
    """This thread's CPU time, without that in tinygrad's wrappers of libusb and ioctl, and so without the mock's."""

    def __init__(self) -> None:
        self.left_out = self.overhead = 0.0
        # What a wrapper costs beyond the time that it sees.
        nothing = self.leave_out(int)
        self.overhead = self.microseconds(lambda: [nothing() for _ in range(100)]) * 1000 / 100
        for name in ("control_write", "control_read", "bulk_write", "bulk_read", "bulk_wait", "_submit_async"):
            setattr(USB3, name, self.leave_out(getattr(USB3, name)))
        FileIOInterface.ioctl = self.leave_out(FileIOInterface.ioctl)  # type: ignore[method-assign]

    def leave_out(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            start = time.thread_time_ns()
            result = function(*arguments, **options)
            self.left_out += time.thread_time_ns() - start + self.overhead
            return result

        return wrapper

    def microseconds(self, work: Work) -> float:
        def once() -> float:
            start = time.thread_time_ns() - self.left_out
            work()
            return time.thread_time_ns() - self.left_out - start

        return statistics.median(once() for _ in range(50)) / 1000


def chain(words: Tensor, launches: int) -> Tensor:
    for _ in range(launches):
        words = (words + 1).realize()
    return words


class Tally:
    """Dependent kernels with no input and no output. Each adds 1 to a state."""

    def __init__(self, launches: int) -> None:
        self.launches, self.runs = launches, 0
        self.state = Tensor(np.zeros(WORDS, np.int32)).realize()
        self.jit = TinyJit(lambda: self.state.assign(chain(self.state, launches - 1) + 1).realize())
        # The first call compiles and uploads the kernels. The second builds the replay, and runs it.
        self()
        self.cost_of_building = calls(self)

    def __call__(self) -> None:
        self.jit()
        Device.default.synchronize()
        self.runs += 1

    def check(self) -> None:
        dispatched = total("dispatches")
        self()
        np.testing.assert_equal(total("dispatches") - dispatched, self.launches)
        np.testing.assert_array_equal(self.state.numpy(), self.launches * self.runs)


def frame() -> Work:
    words = np.arange(INPUT_WORDS, dtype=np.int32)
    jit = TinyJit(lambda x: (chain(x[:WORDS], 99).repeat(OUTPUT_WORDS // WORDS) + x[-OUTPUT_WORDS:]).realize())
    expected = np.tile(words[:WORDS] + 99, OUTPUT_WORDS // WORDS) + words[-OUTPUT_WORDS:]

    def run() -> None:
        np.testing.assert_array_equal(jit(Tensor(words).realize()).numpy(), expected)

    for _ in range(3):
        run()
    return run


class Launches:
    """Launches that go straight to the driver, past tensors and schedules."""

    def __init__(self, device: Any) -> None:
        a, b = (Tensor(np.ones(WORDS, np.int32)).realize() for _ in range(2))
        program = to_program((a + b).schedule_linear().src[-1].src[0], device.renderer)
        self.device = device
        self.runtime: Any = get_runtime(device.device, program)
        self.sizes = {"global_size": program.arg.global_size, "local_size": program.arg.local_size}
        self.tensors: list[Any] = [(a + b).realize(), a, b]
        self.buffers = [tensor.uop.buffer._buf for tensor in self.tensors]

    def run_one(self) -> None:
        self.runtime(*self.buffers, **self.sizes)
        self.device.synchronize()

    def encode_100(self) -> None:
        queue = self.device.hw_compute_queue_t()
        for _ in range(100):
            queue.exec(self.runtime, self.runtime.fill_kernargs(self.buffers), **self.sizes)


def reopen(device: Any) -> Work:
    device.finalize()
    os.close(device.iface.pci_dev.lock_fd)
    # It is closed, and must not be again at exit.
    Device._opened_devices.clear()
    kind: Callable[[str], object] = type(device)
    return partial(kind, device.device)


def main() -> None:
    counts = {"cold boot": calls(lambda: Device.default)}
    if not OVER_USB:
        counts = {"MiB taken at open": total("allocated_bytes") / 2**20}
    launches = Launches(Device.default)
    tallies = {size: Tally(size) for size in (10, 100, 1000)}
    counts["launch and wait"] = calls(launches.run_one, 100)
    counts["build a replay of 100 kernels and run it"] = tallies[100].cost_of_building
    counts["replay 100 kernels and wait"] = calls(tallies[100], 100)
    counts["frame"] = calls(frame(), 100)

    clock = HostClock()
    times = {f"replay {size} kernels and wait": clock.microseconds(tally) for size, tally in tallies.items()}
    times["encode 100 launches"] = clock.microseconds(launches.encode_100)
    times["launch and wait"] = clock.microseconds(launches.run_one)
    for tally in tallies.values():
        tally.check()
    if OVER_USB:
        counts["warm boot"] = calls(reopen(Device.default))
    print(json.dumps({"counts": counts, "times": times}))


if __name__ == "__main__":
    main()
