"""Times each command on a small input and on one ten times as large, and prints seconds and peak memory.

    python scripts/benchmark_commands.py [--images 100]

The inputs are JPEGs of ImageNet's size, cut from two photographs; the larger has ten times the classes too. It
downloads DeiT-T's weights. Compiled programs are cached beforehand, and no image's features are.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

_CLASS_SIZE = 20


def write_photos(folder: Path, count: int, random: np.random.Generator) -> None:
    photographs = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    for number in range(count):
        label = number // _CLASS_SIZE
        left, top = np.random.default_rng(label).uniform(0, (280, 130)) + random.uniform(0, 40, 2)
        picture = photographs[label % 2].resize((500, 375), box=(left, top, left + 320, top + 240))
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"class{label}" / f"{number}.jpg", quality=90)


def commands(scale: int) -> dict[str, list[str]]:
    typed = {
        "--help": "--help",
        "a mistyped word": "train --config=cifar10_lt:resnet23",
        "study --dry_run": f"study --config=paper:seeds={scale} --dry_run",
        "inspect": "inspect new",
        "fit": "fit photos --model=deit_t --workdir=run",
        "report": "report run",
        "evaluate": "evaluate run new",
        "predict": "predict run new",
        "explain": "explain run new/class0",
        "export to ONNX": "export run model.onnx",
        "export for JAX": "export run model.jaxexport",
    }
    loading = {"vitlt.load": ["-c", "import vitlt; vitlt.load('run')"]}
    return {name: ["-m", "vitlt.main", *words.split()] for name, words in typed.items()} | loading


def measure(command: list[str], folder: Path, status: int) -> str:
    began = time.monotonic()
    with (folder / "log.txt").open("w") as log:
        process = subprocess.Popen([sys.executable, *command], cwd=folder, stdout=log, stderr=log)
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit((folder / "log.txt").read_text())
    return f"{time.monotonic() - began:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=100, help="in the small input")
    images, random = parser.parse_args().images, np.random.default_rng(0)
    columns = {}
    for scale in (1, 1, 10):  # the first turn fills the compilation cache
        with tempfile.TemporaryDirectory() as folder:
            for name in ("photos", "new"):
                write_photos(Path(folder) / name, scale * images, random)
            columns[scale] = {
                name: measure(command, Path(folder), int("mistyped" in name))
                for name, command in commands(scale).items()
            }
    print(f"| command | {images:,} images | {10 * images:,} images |\n| --- | --- | --- |")
    for name in columns[1]:
        print(f"| {name} | {columns[1][name]} | {columns[10][name]} |")


if __name__ == "__main__":
    main()
