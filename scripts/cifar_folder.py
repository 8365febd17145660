"""Writes long-tailed CIFAR-10 as folders of PNGs, to try `vitlt fit` on.

python scripts/cifar_folder.py FOLDER [--data_dir=DATA]
"""

import argparse
from pathlib import Path

from PIL import Image

from vitlt.data.load import DataSpec, load_dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data_dir")
    arguments = parser.parse_args()
    dataset = load_dataset(DataSpec("cifar10", rho=100), arguments.data_dir)
    for name, split in dataset.splits.items():
        for row, (label, pixels) in enumerate(zip(split.labels, split.pixels, strict=True)):
            folder = arguments.folder / name / dataset.classes[label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{row}.png")


if __name__ == "__main__":
    main()
