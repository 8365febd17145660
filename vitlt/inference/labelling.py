"""Answers for files, one after another: what `vitlt predict` and `vitlt explain` print."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import batched
from pathlib import Path

import numpy as np

from vitlt.data.images import Unreadable
from vitlt.errors import UserError, itemise
from vitlt.inference.model import Model, Outputs
from vitlt.system.paths import OWN_MARK, make_own_folder, write_whole

_AT_ONCE = 8


@dataclass(frozen=True)
class Answer:
    path: str
    ranking: list[tuple[str, float]]  # the class decided on and its probability, then the likeliest others
    unfamiliar: bool


def image_paths(given: Sequence[str]) -> list[str]:
    """Files as they are, and the images under folders."""
    if missing := [path for path in given if not os.path.exists(path)]:
        raise UserError(itemise("These do not exist", missing))
    paths = [found for path in given for found in (_images_in(path) if os.path.isdir(path) else [path])]
    if not paths:
        raise UserError(f"There are no images in {', '.join(given)}.")
    return paths


def _images_in(folder: str) -> list[str]:
    from vitlt.data.listing import images_under

    return sorted(images_under(folder, os.path.join(folder, "")))


def answers(
    model: Model, paths: Sequence[str], faults: list[str], top_k: int = 1, estimate: bool = False
) -> Iterator[Answer]:
    """Unreadable files go to `faults`. To `estimate` the frequencies, all are read before the first answer."""
    waiting: list[str] = []

    def readable() -> Iterator[Outputs]:
        for path, outcome in model.each(paths):
            if isinstance(outcome, Unreadable):
                faults.append(f"{path!s}: {outcome}")
            else:
                waiting.append(str(path))
                yield outcome

    for rows in [readable()] if estimate else batched(readable(), _AT_ONCE, strict=False):
        scores = model.scored(rows)
        verdicts = (model.with_estimated_frequencies(scores) if estimate else model).verdicts(scores)
        for path, odds, label, unfamiliar in zip(waiting, *verdicts, strict=True):
            ranked = [label, *(i for i in np.argsort(-odds, kind="stable")[:top_k] if i != label)][:top_k]
            yield Answer(path, [(model.classes[i], float(odds[i])) for i in ranked], bool(unfamiliar))
        waiting.clear()


def write_heat_maps(model: Model, found: Iterator[Answer], folder: Path) -> Iterator[tuple[Answer, Path]]:
    """A PNG for each answer, under its image's name."""
    make_own_folder(folder)
    if not (folder / OWN_MARK).exists():
        raise UserError(f"{folder} has other files in it. Give an empty or new folder with --out.")
    taken: Counter[str] = Counter()
    for answer in found:
        name = stem = Path(answer.path).stem[:200]
        while taken[name.casefold()]:
            taken[stem.casefold()] += 1
            name = f"{stem}-{taken[stem.casefold()]}"
        taken[name.casefold()] += 1
        (picture,) = model.explain(answer.path, [model.classes.index(answer.ranking[0][0])])
        picture.save(content := BytesIO(), "PNG")
        write_whole(folder / f"{name}.png", content.getvalue())
        yield answer, folder / f"{name}.png"
