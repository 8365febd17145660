"""Commands that use a finished model: `vitlt evaluate`, `predict`, `explain` and `export`."""

import argparse
import csv
import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitlt.cli.flags import Parser, add_columns, add_command, add_skip_unreadable, columns_of, positive
from vitlt.cli.terminal import print_scores, print_sheets, print_table
from vitlt.errors import UserError, itemise
from vitlt.system.text import percent, printable, spreadsheet_safe

if TYPE_CHECKING:
    from vitlt.inference.model import Model

log = logging.getLogger(__name__)

_INT8 = "8-bit products on the CPU: faster, but some labels change"


def add_commands(commands: Any) -> None:
    parser = _add_run_command(commands, evaluate)
    data = parser.add_mutually_exclusive_group()
    data.add_argument("data", nargs="?", help="class folders, a CSV or a list (default: the run's own test set)")
    data.add_argument("--data_dir", help="where the run's own data is")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON, and write no page")
    parser.add_argument("--out", type=Path, help="where the page goes (default: evaluations/ in the run's folder)")
    parser.add_argument("--int8", action="store_true", help=_INT8)
    add_columns(parser)
    add_skip_unreadable(parser)

    parser = _add_run_command(commands, predict)
    parser.add_argument("images", nargs="+", help="files, or folders to search")
    parser.add_argument("--top_k", type=positive, default=1, metavar="K", help="classes for each image (default: 1)")
    parser.add_argument("--int8", action="store_true", help=_INT8)
    add_skip_unreadable(parser)

    parser = _add_run_command(commands, explain)
    parser.add_argument("images", nargs="+", help="files, or folders to search")
    parser.add_argument("--out", type=Path, default=Path("heat-maps"), help="a folder for them (default: heat-maps)")
    add_skip_unreadable(parser)

    parser = _add_run_command(commands, export)
    parser.add_argument("file", type=Path, help="NAME.onnx, NAME.safetensors for timm, or NAME.jaxexport for JAX")
    parser.add_argument("--int8", action="store_true", help="a smaller and faster ONNX file, and what that costs")
    parser.add_argument("--data", help="labelled images to measure --int8 on (default: the model's own)")
    parser.add_argument("--overwrite", action="store_true")


def _add_run_command(commands: Any, command: Any) -> Parser:
    parser = add_command(commands, command, command.__name__)
    parser.add_argument("run", help="a folder from `vitlt fit` or `vitlt train`")
    common = parser.add_mutually_exclusive_group()
    common.add_argument(
        "--frequencies", metavar="balanced|natural|FILE|estimate", help="how common the classes are where it runs"
    )
    common.add_argument("--correct", choices=("la", "tau_norm"), help="a post-hoc correction, for a plain CE run")
    parser.add_argument("--tau", type=float, help="its strength (default: 1)")
    parser.add_argument("--normal", metavar="CLASS", help="pass an image as this class only as --catch allows")
    parser.add_argument("--catch", type=float, metavar="SHARE", help="of all other images, to catch (default: 0.95)")
    parser.add_argument("--code", metavar="FILE", help="the config file that registers the run's model, if it is yours")
    return parser


def _load(arguments: argparse.Namespace) -> "Model":
    from vitlt.inference.model import Model

    if arguments.tau is not None and not arguments.correct:
        raise UserError("--tau has no effect without --correct. Add that, or drop it.")
    if arguments.correct and (arguments.normal or arguments.catch is not None):
        raise UserError("An operating point needs no --correct. Drop that, or use --frequencies=balanced.")
    if arguments.code:
        from vitlt.config.files import run_file, split_spec

        run_file(split_spec(arguments.code)[0])
    model = Model.load(arguments.run)
    if arguments.correct:
        model = model.corrected(arguments.correct, 1.0 if arguments.tau is None else arguments.tau)
    if arguments.frequencies not in (None, "estimate"):
        model = model.with_frequencies(arguments.frequencies)
    if arguments.normal is not None or arguments.catch is not None:
        model = model.with_operating_point(arguments.normal, arguments.catch)
    return model


def evaluate(arguments: argparse.Namespace) -> None:
    """Measure a model on labelled images."""
    from vitlt import inference
    from vitlt.report.account_page import write_evaluation

    model = _load(arguments)
    options: dict[str, Any] = {"data_dir": arguments.data_dir, "skip_unreadable": arguments.skip_unreadable}
    options |= columns_of(arguments)
    options["frequencies"] = "estimate" if arguments.frequencies == "estimate" else None
    found = inference.evaluate(model.in_int8() if arguments.int8 else model, arguments.data, **options)
    if arguments.json:
        print(json.dumps(found.scores))
    else:
        _print_evaluation(found.scores, model)
    if arguments.out:
        log.info("\nReport: %s", write_evaluation(found, arguments.out.expanduser()))
    elif not arguments.json:
        name = Path(arguments.data or "test").resolve().stem or "test"
        try:
            print(f"\nReport: {write_evaluation(found, Path(arguments.run).expanduser() / 'evaluations' / name)}")
        except (OSError, UserError) as error:  # the run may be someone else's
            log.warning("No page was written; --out gives it another place. %s", error)


def _print_evaluation(scores: dict[str, Any], model: "Model") -> None:
    from vitlt.report.account_text import summary, terminal_sheets

    print_scores(f"{scores['images']:,} images", scores)
    if point := model.decisions.operating_point:
        caught, alarms = percent(scores["caught"]), percent(scores["false_alarms"])
        print(f"Caught: {caught}% (promised: {point.catch:.1%}). False alarms: {alarms}%.")
    if scores["unfamiliar"] is not None:
        print(f"Unfamiliar: {percent(scores['unfamiliar'])}%.")
    print_sheets(terminal_sheets(scores))
    print("", *map(printable, summary(scores)[1]), sep="\n", flush=True)


def predict(arguments: argparse.Namespace) -> None:
    """Label images, as CSV on standard output."""
    from vitlt.inference.labelling import answers, image_paths
    from vitlt.inference.model import CANNOT_TELL

    paths, model, top_k = image_paths(arguments.images), _load(arguments), arguments.top_k
    if top_k > len(model.classes):
        raise UserError(f"--top_k is {top_k}, but the model has {len(model.classes)} classes.")
    model, faults = model.in_int8() if arguments.int8 else model, list[str]()
    ranks = ["", *(f"_{rank}" for rank in range(2, top_k + 1))]
    _print_row("path", *(name + rank for rank in ranks for name in ("label", "confidence")), "unfamiliar")
    for answer in answers(model, paths, faults, top_k, arguments.frequencies == "estimate"):
        ranking = (cell for name, odds in answer.ranking for cell in (name, f"{odds:.6f}"))
        _print_row(answer.path, *ranking, str(answer.unfamiliar).lower())
    if not model.decisions.unfamiliar:
        log.warning("The last column is always false. %s", CANNOT_TELL)
    _report_unreadable(faults, arguments.skip_unreadable)


def explain(arguments: argparse.Namespace) -> None:
    """Draw where in each image the evidence for its label lies."""
    from vitlt.inference.labelling import answers, image_paths, write_heat_maps

    paths, model, faults = image_paths(arguments.images), _load(arguments), list[str]()
    found = answers(model, paths, faults, estimate=arguments.frequencies == "estimate")
    _print_row("path", "label", "confidence", "heat_map")
    for answer, file in write_heat_maps(model, found, arguments.out.expanduser()):
        _print_row(answer.path, answer.ranking[0][0], f"{answer.ranking[0][1]:.6f}", str(file))
    _report_unreadable(faults, arguments.skip_unreadable)


def _print_row(*cells: str) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(map(spreadsheet_safe, cells))


def _report_unreadable(faults: list[str], allowed: bool) -> None:
    if faults and not allowed:
        cure = "These images are unreadable and have no row; --skip_unreadable allows that"
        raise UserError(itemise(cure, faults, None))
    if faults:
        log.warning(itemise("Left out these unreadable images", faults, None))


def export(arguments: argparse.Namespace) -> None:
    """Write a model to a file that works without vitlt."""
    from vitlt.inference.export import export as write

    if arguments.frequencies == "estimate":
        raise UserError(
            "An export sees one image at a time. Give it, in a file, the frequencies that `predict` prints."
        )
    options = {"int8": arguments.int8, "data": arguments.data}
    exported = write(_load(arguments), arguments.file.expanduser(), arguments.overwrite, **options)
    if cost := exported.int8_cost:
        rows = [
            ["balanced accuracy (%)", *map(percent, cost.balanced_top1)],
            ["labels changed (%)", "", percent(cost.changed)],
            ["milliseconds an image", *(f"{1000 * seconds:.0f}" for seconds in cost.seconds_per_image)],
            ["megabytes", *(f"{size / 1e6:.1f}" for size in cost.file_sizes)],
        ]
        print_table(f"What int8 costs, on {cost.images:,} images", ["", "float32", "int8"], rows)
    print("Wrote", *exported.files)
