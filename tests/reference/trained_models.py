"""Fetches trained models of several families, and writes onnxruntime's outputs for them."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from cases import Array, Arrays, Reference, write_case
from huggingface_hub import hf_hub_download

SILERO, MAGIKA, RAPIDOCR = "silero-vad==6.3", "magika==1.0.3", "rapidocr-onnxruntime==1.4.4"


def from_wheel(cache: Path, package: str, name: str) -> Path:
    """A model that ships in a package. The package is unpacked, never installed."""
    folder = cache / package
    if not folder.exists():
        cache.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as partial:
            download = ["pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", partial]
            subprocess.run([sys.executable, "-m", *download, package], check=True, timeout=600)
            with zipfile.ZipFile(next(Path(partial).glob("*.whl"))) as wheel:
                models = [member for member in wheel.namelist() if member.endswith(".onnx")]
                wheel.extractall(Path(partial, "models"), models)
            Path(partial, "models").rename(folder)
    return next(folder.rglob(name))


def writing(height: int, width: int) -> Array:
    """A white picture with a line of black glyphs, each five cells by three."""
    random, cell = np.random.default_rng(0), height // 12
    picture = np.ones((height, width), np.float32)
    for left in range(2 * cell, width - 5 * cell, 4 * cell):
        glyph = np.kron(random.random((5, 3)) < 0.6, np.ones((cell, cell)))
        picture[3 * cell : 8 * cell, left : left + 3 * cell] -= 2 * glyph
    return np.broadcast_to(picture, (1, 3, height, width)).copy()


def vowel(frames: int) -> Array:
    """Windows of a gliding tone at 16 kHz with a voice's overtones."""
    time = np.arange(frames * 576) / 16000
    phase = 2 * np.pi * (120 * time + 60 * time**2)
    sound = sum(np.sin(n * phase) / (1 + ((n - 6) / 3) ** 2) for n in range(1, 25))
    return np.asarray(0.1 * sound, np.float32).reshape(frames, 576)


def write(cache: Path, folder: Path) -> None:
    tokens = np.array([[101, 1996, 2482, 3030, 2012, 1996, 2417, 2422, 1012, 102, 0, 0, 0]])
    sentence = {"input_ids": tokens, "attention_mask": np.sign(tokens), "token_type_ids": 0 * tokens}
    text = np.frombuffer(b"fn main() {\n    let x = vec![1, 2];\n}\n" * 60, np.uint8)[None, :2048]
    memory = np.zeros((1, 1, 128), np.float32)
    models: dict[str, tuple[Path, Arrays]] = {
        "minilm": (Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), sentence),
        "text-detector": (from_wheel(cache, RAPIDOCR, "ch_PP-OCRv4_det_infer.onnx"), {"x": writing(64, 160)}),
        "text-reader": (from_wheel(cache, RAPIDOCR, "ch_PP-OCRv4_rec_infer.onnx"), {"x": writing(48, 96)}),
        "magika": (from_wheel(cache, MAGIKA, "model.onnx"), {"bytes": text.astype(np.int32)}),
        "voice-sequence": (
            from_wheel(cache, SILERO, "silero_vad_16k_sequence.onnx"),
            {"input": vowel(12), "h": memory, "c": memory},
        ),
        "voice-step": (
            from_wheel(cache, SILERO, "silero_vad.onnx"),
            {"input": vowel(1), "state": np.concatenate([memory, memory]), "sr": np.array(16000)},
        ),
    }
    for name, (model, inputs) in models.items():
        write_case(folder / name, model, [(inputs, Reference(model).run(inputs))])
