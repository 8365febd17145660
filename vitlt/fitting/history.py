"""What a fit knew of its images, so that the next one in the folder can keep their groups and folds."""

from collections import Counter
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Known:
    """A row for each training image."""

    digests: np.ndarray
    classes: np.ndarray  # by name, since adding a class shifts the numbers
    found_groups: np.ndarray  # without those of the label file, which may be edited
    folds: np.ndarray

    def rows_of(self, digests: np.ndarray, classes: np.ndarray | None = None) -> np.ndarray:
        """Where each image is here, or -1. With `classes`, a relabelled image counts as another."""
        ours, theirs = self.digests.tolist(), digests.tolist()
        if classes is not None:
            ours, theirs = list(zip(ours, self.classes, strict=True)), list(zip(theirs, classes, strict=True))
        rows = {key: row for row, key in enumerate(ours)}
        return np.array([rows.get(key, -1) for key in theirs], int)

    def changes_to(self, now: "Known") -> list[str]:
        before, after = (Counter(zip(each.digests.tolist(), each.classes, strict=True)) for each in (self, now))
        gone, come = (Counter(digest for digest, _ in part.elements()) for part in (before - after, after - before))
        rows = self.rows_of(now.digests)
        counts = {
            "added": (come - gone).total(),
            "removed": (gone - come).total(),
            "relabelled": (gone & come).total(),
            "moved to the fold of their repeats": int(((rows >= 0) & (self.folds[rows] != now.folds)).sum()),
        }
        return [f"{count:,} image{'s' * (count > 1)} {what}" for what, count in counts.items() if count]
