"""Commands that use a trained run: `vitlt evaluate`, `vitlt predict` and `vitlt export`."""

import argparse
import csv
import json
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitlt.cli.flags import Parser, add_columns, add_command, add_skip_unreadable, columns_of, positive
from vitlt.cli.terminal import print_scores, print_table
from vitlt.errors import UserError, itemise
from vitlt.system.text import percent, spreadsheet_safe

if TYPE_CHECKING:
    from vitlt.inference.model import Model

log = logging.getLogger(__name__)

_MOST_CLASSES_SHOWN = 30


def add_commands(commands: Any) -> None:
    parser = _add_run_command(commands, evaluate)
    data = parser.add_mutually_exclusive_group()
    data.add_argument("data", nargs="?", help="class folders, a CSV or a list (default: the run's own test set)")
    data.add_argument("--data_dir", help="where the run's own data is")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    add_columns(parser)
    add_skip_unreadable(parser)

    parser = _add_run_command(commands, predict)
    parser.add_argument("images", nargs="+", help="files, or folders to search")
    parser.add_argument("--top_k", type=positive, default=1, metavar="K", help="classes for each image (default: 1)")
    add_skip_unreadable(parser)

    parser = _add_run_command(commands, export)
    parser.add_argument("file", type=Path, help="NAME.safetensors for timm, or NAME.jaxexport for JAX")
    parser.add_argument("--overwrite", action="store_true")


def _add_run_command(commands: Any, command: Any) -> Parser:
    parser = add_command(commands, command, command.__name__)
    parser.add_argument("run", help="a run folder")
    parser.add_argument("--correct", choices=("la", "tau_norm"), help="a post-hoc correction, for a plain CE run")
    parser.add_argument("--tau", type=float, help="its strength (default: 1)")
    parser.add_argument("--code", metavar="FILE", help="the config file that registers the run's model, if it is yours")
    return parser


def _load(arguments: argparse.Namespace) -> "Model":
    from vitlt.config.files import run_file, split_spec

    if arguments.tau is not None and not arguments.correct:
        raise UserError("--tau has no effect without --correct. Add that, or drop it.")
    if arguments.code:
        run_file(split_spec(arguments.code)[0])

    from vitlt.inference.model import Model
    from vitlt.system import backend

    backend.tune_process()
    model = Model.load(arguments.run)
    return (
        model.corrected(arguments.correct, 1.0 if arguments.tau is None else arguments.tau)
        if arguments.correct
        else model
    )


def evaluate(arguments: argparse.Namespace) -> None:
    """Measure a run on labelled images."""
    from vitlt import inference

    model = _load(arguments)
    options = {"data_dir": arguments.data_dir, "skip_unreadable": arguments.skip_unreadable} | columns_of(arguments)
    scores = inference.evaluate(model, arguments.data, **options).scores
    if arguments.json:
        print(json.dumps(scores | {"classes": model.classes}))
        return
    print_scores(f"{sum(scores['test_counts']):,} images", scores)
    rows = sorted(row for row in zip(scores["per_class"], model.classes, scores["test_counts"], strict=True) if row[2])
    title = "Recall by class" + f", the worst {_MOST_CLASSES_SHOWN}" * (len(rows) > _MOST_CLASSES_SHOWN)
    shown = ([name, str(size), percent(recall)] for recall, name, size in rows[:_MOST_CLASSES_SHOWN])
    print_table(title, ["class", "images", "recall (%)"], shown)


def predict(arguments: argparse.Namespace) -> None:
    """Label images, as CSV on standard output."""
    from vitlt.data.images import Unreadable
    from vitlt.evaluation.metrics import softmax

    paths = _image_paths(arguments.images)
    model, top_k = _load(arguments), arguments.top_k
    if top_k > len(model.classes):
        raise UserError(f"--top_k is {top_k}, but the model has {len(model.classes)} classes.")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    ranks = ["", *(f"_{rank}" for rank in range(2, top_k + 1))]
    writer.writerow(["path", *(name + rank for rank in ranks for name in ("label", "confidence"))])
    faults = []
    for path, outputs in model.each(paths):
        if isinstance(outputs, Unreadable):
            faults.append(f"{path}: {outputs}")
            continue
        odds = softmax(outputs.logits)
        likeliest = (
            cell for i in (-odds).argsort(kind="stable")[:top_k] for cell in (model.classes[i], f"{odds[i]:.6f}")
        )
        writer.writerow(map(spreadsheet_safe, [path, *likeliest]))
    if faults and not arguments.skip_unreadable:
        raise UserError(
            itemise("These images are unreadable and have no row; --skip_unreadable allows that", faults, None)
        )
    if faults:
        log.warning(itemise("Left out these unreadable images", faults, None))


def _image_paths(given: list[str]) -> list[str]:
    from vitlt.data.listing import images_under

    if missing := [path for path in given if not os.path.exists(path)]:
        raise UserError(itemise("These do not exist", missing))
    paths = [
        p
        for path in given
        for p in (sorted(images_under(path, os.path.join(path, ""))) if os.path.isdir(path) else [path])
    ]
    if not paths:
        raise UserError(f"There are no images in {', '.join(given)}.")
    return paths


def export(arguments: argparse.Namespace) -> None:
    """Write a run's model to a file that works without vitlt."""
    model = _load(arguments)

    from vitlt.inference.export import export as write

    print("Wrote", *write(model.trained, arguments.file.expanduser(), arguments.overwrite))
