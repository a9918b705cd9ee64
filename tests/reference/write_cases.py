"""Usage: write_cases.py FOLDER. Writes the test cases for the models there, and all others, to FOLDER/cases."""

import os
import shutil
import sys
from pathlib import Path

import attention
import benchmark_models
import camera_models
import onnx
import products
import random_graphs
import trained_models

models = Path(sys.argv[1])
cases = models / "cases"
shutil.rmtree(cases, ignore_errors=True)
cases.mkdir()
(cases / "node").symlink_to(Path(onnx.__file__).parent / "backend/test/data/node")
attention.write(cases / "attention")
benchmark_models.write(models, cases / "benchmark")
camera_models.write(models)
products.write(cases / "products")
trained_models.write(models / "downloads", cases / "trained")
random_graphs.write(cases / "random", 2000 if "HCQ_TEST_EXHAUSTIVE" in os.environ else 120)
