"""Runs a test module of tinygrad's repository on the installed tinygrad, and counts the outcomes. Run through `under`.

A complaint of the mock's ends its device, and some tests crash, so each failure is followed by a new process.
"""

import argparse
import os
import sys
import unittest
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context

import stand_in

# The first two probe for real GPUs, and the last calls sudo.
LEFT_OUT = {"test_multidevice", "test_multidevice_p2p", "test_map_cpu_buffer_to_device"}


def list_tests(module: str) -> list[str]:
    def flatten(suite: unittest.TestSuite | unittest.TestCase) -> list[str]:
        return [suite.id()] if isinstance(suite, unittest.TestCase) else [name for it in suite for name in flatten(it)]

    return flatten(unittest.defaultTestLoader.loadTestsFromName(module))


def run_test(name: str) -> tuple[str, str]:
    result = unittest.TestResult()
    result.buffer = True
    unittest.defaultTestLoader.loadTestsFromName(name).run(result)
    if complaints := [it for device in stand_in.report() for it in device["complaints"]]:
        return "failed", f"{complaints[0]['rule']}: {complaints[0]['detail']}"
    if not result.wasSuccessful():
        return "failed", "\n".join(trace for _, trace in result.errors + result.failures) or "unexpected success"
    if result.expectedFailures:
        return "expected to fail", ""
    return ("skipped", result.skipped[0][1]) if result.skipped else ("passed", "")


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository")
    parser.add_argument("names", nargs="+", help="modules, classes or tests, such as test.backend.test_ops")
    arguments = parser.parse_args()
    # The installed tinygrad is imported at start-up, so only the tests come from the repository.
    sys.path.insert(0, os.path.abspath(arguments.repository))

    process, outcomes = new_process(), Counter[str]()
    for name in [test for tests in process.map(list_tests, arguments.names) for test in tests]:
        try:
            wanted = name.rpartition(".")[2] not in LEFT_OUT
            outcome, detail = process.submit(run_test, name).result() if wanted else ("left out", "")
        except BrokenProcessPool:
            outcome, detail = "crashed", ""
        outcomes[outcome] += 1
        print(f"{outcome}: {name} {detail}", flush=True)
        if outcome in ("failed", "crashed"):
            process.shutdown()
            process = new_process()
    process.shutdown()
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    sys.exit(bool(outcomes["failed"] + outcomes["crashed"]))


if __name__ == "__main__":
    main()
