"""Long-tailed subsets and held-out splits. Neither depends on the training seed, so runs stay comparable."""

import numpy as np

from vitlt.data.dataset import Split
from vitlt.errors import UserError

_TOO_FEW = (
    "There are too few distinct images, or groups, to hold any out. Add more to each class; "
    "or, if a column was wrongly taken for groups, give --group_column=none."
)


def long_tailed_counts(counts: np.ndarray, rho: float, profile: str = "exp") -> np.ndarray:
    """Cao et al.'s profiles, over the classes from largest to smallest. A class that has fewer keeps what it has."""
    largest, last = int(counts.max()), len(counts) - 1
    powers = [i / last if profile == "exp" else i >= len(counts) // 2 for i in range(last + 1)]
    sizes = np.array([int(largest * (1 / rho) ** power) for power in powers])
    if not sizes[-1]:
        raise UserError(f"rho={rho:g} leaves a class empty, since the largest has {largest} images. Use a smaller rho.")
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(counts, sizes[ranks])


def equal_counts(available: np.ndarray, total: int) -> np.ndarray:
    """`total` images, spread as evenly as the classes allow."""
    counts = np.zeros_like(available)
    for done, label in enumerate(np.argsort(available, kind="stable")):
        counts[label] = min(available[label], (total - counts.sum()) // (len(counts) - done))
    return counts


def rows_by_class(labels: np.ndarray, classes: int) -> list[np.ndarray]:
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels, minlength=classes).cumsum()[:-1])


def subset_rows(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Exactly Cao et al.'s draw: one generator shuffles each class in turn, and the first rows are kept."""
    random = np.random.RandomState(0)
    by_class = rows_by_class(labels, len(counts))
    return np.concatenate([random.permutation(rows)[:count] for rows, count in zip(by_class, counts, strict=True)])


def units_of(split: Split) -> np.ndarray:
    """A number for each row. Identical files, and rows of one group, have the same one."""
    rows = np.arange(len(split))
    links = [rows]
    for keys in (split.digests, split.groups):
        if keys is not None:
            _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
            links.append(np.where(keys == "", rows, first[kind]) if keys is split.groups else first[kind])
    edges = (np.tile(rows, len(links)), np.concatenate(links))

    from scipy.sparse import coo_array, csgraph  # slow to import, and most runs hold nothing out

    return csgraph.connected_components(coo_array((np.ones(len(edges[0])), edges)), directed=False)[1]


def hold_out(split: Split, classes: int, fraction: float, keep: int) -> tuple[Split, Split]:
    """The rest, and about `fraction` of each class: at least one image, but never one of its last `keep`."""
    held = _held(split, _share(np.bincount(split.labels, minlength=classes), fraction), keep)
    if not held.any():
        raise UserError(_TOO_FEW)
    return split.take(~held), split.take(held)


def hold_out_spare(whole: Split, kept: np.ndarray, classes: int, fraction: float) -> tuple[Split, Split]:
    """The `kept` rows for training, and for validation equally many of each class from the other rows.

    That is `fraction` of the largest class. A class that is short of its own share gives up training images.
    """
    train, units = whole.take(kept), units_of(whole)
    shares = _share(np.bincount(train.labels, minlength=classes), fraction)
    spare, random = ~np.isin(units, units[kept]), np.random.RandomState(0)
    spare_by_class = [rows[spare[rows]] for rows in rows_by_class(whole.labels, classes)]
    drawn = [random.permutation(rows)[: shares.max()] for rows in spare_by_class]
    held = _held(train, shares - [len(rows) for rows in drawn], keep=2)
    rows = np.concatenate([*drawn, kept[held]])
    if not len(rows):
        raise UserError(_TOO_FEW)
    return train.take(~held), whole.take(np.sort(rows))


def _share(counts: np.ndarray, fraction: float) -> np.ndarray:
    return np.maximum(1, np.round(fraction * counts)).astype(int)


def _held(split: Split, wanted: np.ndarray, keep: int) -> np.ndarray:
    labels, units, classes = split.labels, units_of(split), len(wanted)
    members = rows_by_class(units, units.max() + 1)
    counts = np.bincount(labels, minlength=classes)
    taken, held = np.zeros(classes, int), np.zeros(len(split), bool)
    random, by_class = np.random.RandomState(0), rows_by_class(labels, classes)
    for label in np.argsort(counts, kind="stable"):  # rare classes choose first
        for row in random.permutation(by_class[label]):
            if taken[label] >= wanted[label]:
                break
            if held[row]:
                continue
            unit = members[units[row]]
            touched, added = np.unique(labels[unit], return_counts=True)
            overshoot = taken[label] + added[touched == label][0] - wanted[label]
            closer = not taken[label] or overshoot < wanted[label] - taken[label]
            if closer and (counts[touched] - taken[touched] - added >= keep).all():
                held[unit] = True
                taken[touched] += added
    return held
