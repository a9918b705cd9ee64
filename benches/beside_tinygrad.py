"""Measures hcq and tinygrad on the same mocks, and prints the tables of docs/tinygrad.md.

It needs what .ci/tinygrad needs, and builds the rest.
"""

import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UNITS = {"gfx1200": "USB transfers", "a630": "ioctls"}
# tinygrad cuts a replay into graphs of 32 kernels and more, unless it is told to make one.
BATCH_SIZES = {"tinygrad": "32", "tinygrad, one graph": "0"}

Figures = dict[str, float]


def run(*command: str | Path, **variables: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | variables, text=True)


def build_hcq() -> str:
    messages = run("cargo", "build", "--release", "--message-format=json-render-diagnostics")
    return next(str(path) for line in messages.splitlines() if (path := json.loads(line).get("executable")))


def our_times(mock: str) -> Figures:
    output = run("cargo", "bench", "--bench", "host", "--", "--output-format", "bencher", f"mock:{mock}")
    rows = re.findall(r"^test [^/]+/(.+) \.\.\. bench: +([\d,]+) ns/iter", output, re.MULTILINE)
    return {case: int(nanoseconds.replace(",", "")) / 1000 for case, nanoseconds in rows}


def cell(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def print_table(title: str, theirs: list[Figures], ours: Figures) -> None:
    print(f"\n| {title} | {' | '.join(BATCH_SIZES)} | hcq | Ratio to tinygrad's best |\n|---|--:|--:|--:|--:|")
    for case in theirs[0]:
        figures = [side[case] for side in theirs]
        cells = map(cell, [*figures, ours[case], min(figures) / ours[case]])
        print(f"| {case} | {' | '.join(cells)} |")


def main() -> None:
    hcq, folder = build_hcq(), ROOT / "tests" / "tinygrad"
    our_counts = json.loads(run("cargo", "bench", "--bench", "counts"))
    for mock, unit in UNITS.items():
        measure = (folder / "under", mock, folder / "measure.py")
        theirs = [json.loads(run(*measure, HCQ=hcq, JIT_BATCH_SIZE=size)) for size in BATCH_SIZES.values()]
        print_table(f"`mock:{mock}`, {unit}", [it["counts"] for it in theirs], our_counts[mock])
        print_table(f"`mock:{mock}`, host CPU in µs", [it["times"] for it in theirs], our_times(mock))


if __name__ == "__main__":
    main()
