"""The images that trained or chose a model, which no later evaluation may score."""

from dataclasses import dataclass

import numpy as np

from vitlt.data.dataset import Split, digest_of


@dataclass(frozen=True)
class Used:
    digests: np.ndarray  # of the files
    groups: np.ndarray  # digests of the groups' names, so that a model holds none of the user's text

    def covers(self, split: Split) -> np.ndarray:
        """For each row, whether its file or its group was used."""
        assert split.digests is not None
        return np.isin(split.digests, self.digests) | np.isin(_group_digests(split), self.groups)


def used_images(*splits: Split) -> Used:
    """Splits that hold pixels rather than files add nothing."""
    digests = {int(digest) for split in splits if split.digests is not None for digest in split.digests}
    groups = {int(digest) for split in splits for digest in _group_digests(split)} - {digest_of(b"")}
    return Used(np.array(sorted(digests), np.uint64), np.array(sorted(groups), np.uint64))


def _group_digests(split: Split) -> np.ndarray:
    names = [""] * len(split) if split.groups is None else split.groups
    return np.array([digest_of(name.encode(errors="surrogateescape")) for name in names], np.uint64)
