"""What `fit` says of its model: the figures of `result.json`, the suspected labels and the report's pictures."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vitlt.data.dataset import Dataset
from vitlt.data.keypoints import split_keypoints
from vitlt.decisions import catch_curve
from vitlt.evaluation import gallery, metrics
from vitlt.evaluation.account import account, balanced_accuracy
from vitlt.evaluation.repeats import directions, repeat_pairs, split_groups
from vitlt.fitting.curves import accuracy_by_distance, learning_curve
from vitlt.fitting.features import cached_features, side_by_side
from vitlt.fitting.folds import assign_folds, members
from vitlt.fitting.grouping import Grouping
from vitlt.fitting.heads import held_out_logits
from vitlt.fitting.options import Options
from vitlt.fitting.reading import joined
from vitlt.fitting.review import Suspects, suspects
from vitlt.fitting.ridge import Scores
from vitlt.fitting.search import Search
from vitlt.inference.model import Model
from vitlt.report.formats import csv_text
from vitlt.runs.folder import Row, write_json
from vitlt.runs.trained import Trained
from vitlt.system.paths import write_arrays, write_whole

_SUSPECTS_SHOWN, _GROUPS_SHOWN, _SHOTS_SHOWN, _CURVE_POINTS = 24, 6, 6, 200


@dataclass(frozen=True)
class Fitted:
    dataset: Dataset
    options: Options
    embeddings: np.ndarray
    grouping: Grouping
    search: Search
    trained: Trained


def write_findings(folder: Path, fitted: Fitted) -> Row:
    """Writes the lists and the pictures, and returns what `result.json` is to hold."""
    dataset, folds, found, decisions = fitted.dataset, fitted.grouping.folds, fitted.search, fitted.trained.decisions
    train, counted, classes = dataset.train, folds.counted, dataset.classes
    assert train.digests is not None
    again = partial(held_out_logits, found.best_frozen.views, found.best_frozen.blend)
    plain_folds = assign_folds(train.labels, np.arange(len(train)), train.digests).numbers
    plain = again(plain_folds)  # an image's repeats are the best witnesses against its label
    doubted = suspects(plain, train.labels)

    def accuracy(logits: Scores) -> float:
        """With no operating point, whose threshold suits only the logits that it was set on."""
        return balanced_accuracy(decisions.adjusted(logits[counted]).argmax(1), train.labels[counted])

    split, logits, groups, seen = train.take(counted), found.logits[counted], folds.groups[counted], None
    verdicts = decisions.decide(logits)
    scores = account(verdicts.probabilities, verdicts.labels, split.labels, classes, groups)
    estimate = {name: scores[name] for name in ("balanced_top1", "balanced_top1_interval")}
    if "test" in dataset.splits:
        split, (logits, groups, seen) = dataset.splits["test"], _on_test(fitted)
        verdicts = decisions.decide(logits)
        scores = account(verdicts.probabilities, verdicts.labels, split.labels, classes, groups)
    confidence = verdicts.probabilities[np.arange(len(split)), verdicts.labels]
    predictions = metrics.Predictions(split.labels, verdicts.labels, confidence, decisions.adjusted(logits))
    repeats = sorted((rows for rows in members(folds.groups) if len(rows) > 1), key=len, reverse=True)
    explain = Model(fitted.trained).explain
    pictures = {
        "confusions": gallery.confusions(dataset, split, verdicts.probabilities, verdicts.labels, classes, explain),
        "repeats": [
            {"size": len(rows), "pictures": [gallery.thumbnail(dataset, train, row) for row in rows[:_SHOTS_SHOWN]]}
            for rows in repeats[:_GROUPS_SHOWN]
        ],
        "suspects": [
            record | gallery.thumbnail(dataset, train, row)
            for row, record in zip(doubted.rows[:_SUSPECTS_SHOWN], _review(dataset, doubted), strict=False)
        ],
    }
    write_json(folder / "gallery.json", pictures)
    write_arrays(folder / "predictions.npz", vars(predictions) | {"names": np.asarray(split.names, str)})
    _write_lists(folder, fitted, doubted)
    learnt = found.best_frozen
    details = {
        "aim": fitted.options.aim,
        "measured_on": "cross-validation" if seen is None else "test",
        "cross_validation": estimate,
        "candidates": {name: accuracy(tried) for name, tried in found.tried.items()},
        "chosen": found.best.name,
        "repeats": {"groups": len(repeats), "images": sum(map(len, repeats)), "all_alike": fitted.grouping.all_alike},
        "with_repeats_in_training": accuracy(plain),
        "without_repeats_in_training": accuracy(found.logits),
        "test_images_repeating_training": seen,
        "by_distance": accuracy_by_distance(
            fitted.embeddings, folds, [(plain_folds, plain), (folds.numbers, found.logits)]
        ),
        "learning_curve": learning_curve(
            partial(again, folds.numbers), learnt.blend.logits([view.scores for view in learnt.views]), folds
        ),
        "suspects": len(doubted.rows),
        "catching": _catching(fitted),
        "left_out": dataset.skipped,
    }
    usual = metrics.score(predictions, folds.counts, "custom")
    return usual | scores | {"train_counts": folds.counts.tolist(), "fit": details}


def _on_test(fitted: Fitted) -> tuple[Scores, np.ndarray, int]:
    """The test images' logits and groups, and how many of them are repeats of training images."""
    dataset, test, model = fitted.dataset, fitted.dataset.splits["test"], fitted.trained.members
    frozen, on_train = zip(*fitted.search.best.frozen.values(), strict=True)
    tuned = model[len(frozen) :]
    features = [cached_features(member, dataset, test) for member in (*frozen, *tuned)]
    heads = [member.variables["params"]["head"] for member in model]
    logits = np.sum([each @ head["kernel"] + head["bias"] for each, head in zip(features, heads, strict=True)], 0)
    both, first = joined(dataset.train, test), len(dataset.train)
    embeddings = directions(
        np.concatenate([side_by_side(frozen, on_train), side_by_side(frozen, features[: len(frozen)])])
    )
    pairs = repeat_pairs(split_keypoints(dataset, both), embeddings, both.labels, among=np.arange(len(both)) >= first)
    seen = len(np.unique(pairs[pairs[:, 0] < first, 1]))
    return logits, split_groups(dataset, test, side_by_side(model, features)), seen


def _catching(fitted: Fitted) -> dict[str, Any] | None:
    if (normal := fitted.options.normal) is None:
        return None
    decisions = fitted.trained.decisions
    curve = np.array(catch_curve(decisions, fitted.dataset.classes.index(normal)))
    false_alarms, catches = curve[:, np.unique(np.linspace(0, curve.shape[1] - 1, _CURVE_POINTS).astype(int))].tolist()
    point = decisions.operating_point and {
        name: getattr(decisions.operating_point, name) for name in ("catch", "caught", "false_alarms")
    }
    return {"normal": normal, "false_alarms": false_alarms, "catches": catches, "point": point}


def _review(dataset: Dataset, doubted: Suspects) -> list[Row]:
    train, classes = dataset.train, dataset.classes
    assert train.names is not None
    return [
        {
            "path": str(train.names[row]),
            "label": classes[train.labels[row]],
            "suggested": classes[other],
            "score": round(score, 6),
        }
        for row, other, score in zip(doubted.rows, doubted.suggested, doubted.scores.tolist(), strict=True)
    ]


def _write_lists(folder: Path, fitted: Fitted, doubted: Suspects) -> None:
    known, train = fitted.grouping.known, fitted.dataset.train
    assert train.names is not None
    columns = train.names.tolist(), known.classes.tolist(), fitted.grouping.folds.groups.tolist(), known.folds.tolist()
    folds = [dict(zip(("path", "label", "group", "fold"), row, strict=True)) for row in zip(*columns, strict=True)]
    review = csv_text(_review(fitted.dataset, doubted)) or "path,label,suggested,score\n"
    for name, text in (("review.csv", review), ("folds.csv", csv_text(folds))):
        write_whole(folder / name, text.encode(errors="surrogateescape"))
    write_arrays(folder / "known.npz", vars(known))
