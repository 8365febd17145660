"""scikit-learn's 8 x 8 handwritten digits (Alpaydin and Kaynak, 1998), which need no download."""

import numpy as np

from vitlt.data.dataset import Dataset, Split

TRAIN_PER_CLASS, TEST_PER_CLASS = 120, 50


def read_digits() -> Dataset:
    from sklearn.datasets import load_digits  # slow to import

    digits = load_digits()
    pixels = np.round(digits.images * 255 / 16).astype(np.uint8)[..., None].repeat(3, -1)
    everything = Split(digits.target.astype(np.int32), pixels)
    by_class = [np.flatnonzero(digits.target == digit) for digit in range(10)]
    train = everything.take(np.concatenate([rows[:TRAIN_PER_CLASS] for rows in by_class]))
    test = everything.take(np.concatenate([rows[-TEST_PER_CLASS:] for rows in by_class]))
    return Dataset(tuple("0123456789"), {"train": train, "test": test})
