"""Class-balanced ridge regression from features to one-hot labels, and its scores on images that it did not see."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse

from vitlt.decisions.calibration import balanced_weights

Scores = Float[np.ndarray, "images classes"]
PENALTIES = (0.03, 0.12, 0.5, 2.0, 8.0)  # for features scaled to a mean squared length of 1
MOST_PAIRED_IMAGES = 4096
MOST_COLUMNS = 2048


class Ridge:
    """`blocks` are the features, side by side. Each column is standardised.

    Few images are solved for through the products of all their pairs. More are solved for through those of the
    columns, which are first summed with random signs down to `MOST_COLUMNS`, so that the work grows in proportion.
    """

    def __init__(self, blocks: Sequence[np.ndarray], labels: Int[np.ndarray, " images"], classes: int) -> None:
        self._blocks, self._labels, self._classes = blocks, labels, classes
        self._columns = sum(block.shape[1] for block in blocks)
        self._paired = len(labels) <= MOST_PAIRED_IMAGES
        if self._paired:
            self._design = np.ones((len(labels), len(labels)), np.float32)  # the ones give the intercept
            for standard, _, _ in self._standardised():
                self._design += standard @ standard.T
        else:
            self._design = np.zeros((len(labels), min(self._columns, MOST_COLUMNS) + 1), np.float32)
            self._design[:, -1] = 1
            for (standard, _, _), sketch in zip(self._standardised(), self._sketches(), strict=True):
                self._design += standard @ sketch

    def held_out(
        self, folds: Int[np.ndarray, " images"], penalties: Sequence[float], usable: np.ndarray | None = None
    ) -> Float[np.ndarray, "penalties images classes"]:
        """Each fold's scores from a fit to the other folds, or to those of their images that the mask allows."""
        scores = np.zeros((len(penalties), len(folds), self._classes), np.float32)
        for fold in np.unique(folds):
            held = folds == fold
            rows = np.flatnonzero(~held if usable is None else ~held & usable)
            design = self._design[held][:, rows] if self._paired else self._design[held]
            for i, solution in enumerate(self._solutions(rows, penalties) if len(rows) else ()):
                scores[i, held] = design @ solution
        return scores

    def head(self, penalty: float) -> tuple[list[np.ndarray], np.ndarray]:
        """Fitted to every image: a kernel for each block as it was given, and a bias."""
        solution = next(self._solutions(np.arange(len(self._labels)), [penalty]))
        kernels, bias = [], solution.sum(0) if self._paired else solution[-1]
        for (standard, centre, scale), sketch in zip(self._standardised(), self._sketches(), strict=True):
            kernels.append((standard if self._paired else sketch.T).T @ solution / scale[:, None])
            bias = bias - centre @ kernels[-1]
        return kernels, bias

    def _solutions(self, rows: np.ndarray, penalties: Sequence[float]) -> Iterator[np.ndarray]:
        labels = self._labels[rows]
        weights = (len(rows) * balanced_weights(labels)).astype(np.float32)
        targets = np.eye(self._classes, dtype=np.float32)[labels] - 1 / self._classes
        if self._paired:
            products, diagonal = self._design[rows][:, rows], 1 / weights
        else:
            weighted = self._design[rows] * np.sqrt(weights)[:, None]
            products, targets = weighted.T @ weighted, weighted.T @ (targets * np.sqrt(weights)[:, None])
            diagonal = np.ones(len(products), np.float32)
        rounding = 1e-5 * products.diagonal().mean()  # keeps the matrix positive in single precision
        for penalty in penalties:
            system = products.copy()
            np.fill_diagonal(system, products.diagonal() + penalty * diagonal + rounding)
            factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
            yield linalg.cho_solve(factor, targets, check_finite=False)

    def _standardised(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for block in self._blocks:
            values = block.astype(np.float32)
            values -= (centre := values.mean(0))
            spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
            # A column that hardly varies holds little but rounding, which must not be magnified.
            scale = (spread + 0.02 * spread.mean() + 1e-3 * abs(centre) + 1e-6) * self._columns**0.5
            values /= scale
            yield values, centre, scale

    def _sketches(self) -> Iterator[sparse.csr_array]:
        """For each block, the matrix that adds its columns into the design's."""
        random, columns = np.random.default_rng(0), np.arange(self._columns)
        signs = random.choice(np.float32([-1, 1]), self._columns)
        shape = self._columns, min(self._columns, MOST_COLUMNS) + 1
        whole, start = sparse.csr_array((signs, (columns, columns % MOST_COLUMNS)), shape), 0
        for block in self._blocks:
            yield whole[start : (start := start + block.shape[1])]


def search_penalty(ridge: Ridge, labels: np.ndarray, folds: np.ndarray, counted: np.ndarray) -> tuple[float, Scores]:
    """The penalty whose held-out scores correlate best with the labels of the `counted` images, and held-out scores.

    Those of each fold use the penalty that the other folds favour, so they owe nothing to the search.
    """
    scores = ridge.held_out(folds, PENALTIES)
    weights = np.zeros(len(labels))
    weights[counted] = balanced_weights(labels[counted])
    agreement, power = np.zeros((2, len(PENALTIES), len(labels)))
    for i, tried in enumerate(scores):
        centred = tried - (weights @ tried).astype(np.float32)  # the blend corrects a lean towards some classes
        agreement[i], power[i] = centred[np.arange(len(labels)), labels], np.einsum("ij,ij->i", centred, centred)

    def best(weights: np.ndarray) -> int:
        return int(np.argmax(agreement @ weights / np.sqrt(power @ weights + 1e-30)))

    choices = np.array([best(weights * (folds != fold)) for fold in range(folds.max() + 1)])
    return PENALTIES[best(weights)], scores[choices[folds], np.arange(len(labels))]
