"""Measures the test for unfamiliar images and the class frequencies, on the models that `benchmark_fit.py` left.

    python scripts/benchmark_decisions.py FOLDER FOLDER [FOLDER ...] [--out runs/fit-benchmark]

Each folder's test images stand for another domain to the other folders' models.
"""

import argparse
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import vitlt
from vitlt.data.load import load_as_given
from vitlt.decisions import estimate_frequencies, set_unfamiliar
from vitlt.fitting.features import cached_features
from vitlt.inference.model import Model
from vitlt.runs.trained import Member
from vitlt.system.paths import read_arrays

_SHIFTS, _DRAWS = {"forward": 10, "uniform": 1, "backward": 0.1}, 50


@dataclass(frozen=True)
class Images:
    features: np.ndarray
    labels: np.ndarray


def images_of(model: Model, folder: Path) -> Images:
    """Those of the model's classes."""
    dataset = load_as_given(folder)
    features = np.hstack([cached_features(m, dataset, dataset.train) for m in map(headless, model.trained.members)])
    labels = np.array([model.classes.index(c) if c in model.classes else -1 for c in dataset.classes])
    labels = labels[dataset.train.labels]
    return Images(features[labels >= 0].astype(np.float32), labels[labels >= 0])


def headless(member: Member) -> Member:
    params = {name: part for name, part in member.variables["params"].items() if name != "head"}
    return replace(member, variables=member.variables | {"params": params})


def unfamiliar_shares(
    model: Model, train: Images, test: Images, others: list[Images], groups: np.ndarray
) -> list[float]:
    marked, left_out = model.decisions.is_unfamiliar(test.features), []
    for label in np.unique(test.labels):
        kept, columns = train.labels != label, model.decisions.unfamiliar.columns
        without = set_unfamiliar(train.features[kept], train.labels[kept], groups[kept], columns)
        left_out.append(np.mean(without.distances(test.features[test.labels == label]) > without.threshold))
    rare = np.argsort(model.trained.train_counts)[: -(-len(model.classes) // 3)]
    foreign = model.decisions.is_unfamiliar(np.concatenate([each.features for each in others]))
    blank = model.unfamiliar([np.full((300, 300, 3), grey, np.uint8) for grey in range(0, 256, 15)])
    return [marked.mean(), marked[np.isin(test.labels, rare)].mean(), foreign.mean(), blank.mean(), np.mean(left_out)]


def shifted_accuracies(model: Model, test: Images, ratio: float) -> list[float]:
    """With balanced, natural, true and estimated frequencies, on draws in which class sizes fall by `ratio`."""
    heads = [member.variables["params"]["head"] for member in model.trained.members]
    logits = test.features @ np.vstack([head["kernel"] for head in heads]) + sum(head["bias"] for head in heads)
    counts, random, found = np.array(model.trained.train_counts), np.random.default_rng(0), []
    true = ratio ** -(np.argsort(np.argsort(-counts)) / (len(counts) - 1))
    odds = true[test.labels] / np.bincount(test.labels)[test.labels]
    for _ in range(_DRAWS):
        rows = random.choice(len(odds), len(odds), p=odds / odds.sum())
        assumed = np.ones(len(counts)), counts, true, estimate_frequencies(logits[rows])
        answers = [model.decisions.with_frequencies(each).decide(logits[rows]).labels for each in assumed]
        found.append(np.mean(np.array(answers) == test.labels[rows], 1))
    return np.mean(found, 0).tolist()


def print_table(header: list[str], rows: dict[str, list[float]]) -> None:
    print(f"\n| {' | '.join(header)} |\n" + "| --- " * len(header) + "|")
    for name, shares in rows.items():
        print(f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/fit-benchmark"))
    arguments = parser.parse_args()
    os.environ["VITLT_CACHE_DIR"] = str(arguments.out / "cache")
    models = {folder: vitlt.load(arguments.out / folder.name / "fit") for folder in arguments.folders}
    tests, shares = {folder: images_of(model, folder / "test") for folder, model in models.items()}, {}
    for folder, model in models.items():
        others = [images for other, images in tests.items() if other != folder]
        groups = read_arrays(model.run.path / "known.npz")["found_groups"]
        shares[folder.name] = unfamiliar_shares(
            model, images_of(model, folder / "train"), tests[folder], others, groups
        )
    print_table(
        ["marked (%)", "known classes", "their rarest third", "other sets", "blank", "a class left out"], shares
    )
    accuracies = {
        name: np.mean([shifted_accuracies(model, tests[folder], ratio) for folder, model in models.items()], 0)
        for name, ratio in _SHIFTS.items()
    }
    print_table(["accuracy (%)", "`balanced`", "`natural`", "the true ones, in a file", "`estimate`"], accuracies)


if __name__ == "__main__":
    main()
