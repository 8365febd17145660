"""One run's scores, by class and overall, with how sure they are."""

from typing import Any

import numpy as np

from vitlt.evaluation.metrics import CALIBRATION_BINS, GROUPS, wilson_interval
from vitlt.methods.weights import equal_weights_warning
from vitlt.report.measures import MEASURES, SHIFTS, measure
from vitlt.report.outcome import Outcome
from vitlt.report.sheets import Group, Report, Section, Series, Sheet
from vitlt.runs.folder import Record, Row, RunDir, read_json
from vitlt.runs.naming import describe
from vitlt.runs.paper import paper_figure
from vitlt.system.text import percent

_FURTHER = ("worst", "nll", "ece")


def caveats(record: Record) -> list[str]:
    config, notes = record.config, []
    if config.model.pretrained and config.data.source.startswith("imagenet"):
        notes.append("The pretrained weights have seen every ImageNet class in full, so this is no long-tail result.")
    if record.data.skipped:
        notes.append(f"{len(record.data.skipped):,} image(s) were left out; the run's config.json says which and why.")
    if equal := equal_weights_warning(config, np.array(record.data.train_counts)):
        notes.append(equal)
    return notes


def run_report(run: RunDir) -> Report:
    series = Series("this run", [run])
    record, group = series.record, Group("", [series])
    section = Section(describe(record.config), [], [group])
    report = Report(run.path.resolve().name, [section], {})
    if not run.finished:
        section.sheets.append(_progress(run, record))
        return report
    (outcome,) = series.outcomes
    result = outcome.result
    figures = {name: result[name] for name in ("top1", "balanced_top1", *GROUPS, "calibration_error")}
    figures |= {"paper": paper_figure(record.config)} | {name: MEASURES[name].read(outcome) for name in _FURTHER}
    report.records["tables"] = [{"run": report.title} | figures]
    report.records["per_class"] = classes = [_class_record(record, result, i) for i in group.head_to_tail]
    section.sheets += [_scores(outcome), *([_shifts(outcome)] if record.config.data.rho else [])]
    group.per_class = _per_class(classes)
    if (run.path / "fit.json").exists():
        _add_fit(section, run)
    return report


def _progress(run: RunDir, record: Record) -> Sheet:
    last = next((row for row in reversed(run.metrics()) if row["split"] == "train"), None)
    row = [f"{last['epoch']:g}", f"{last['loss']:.3f}", percent(last["accuracy"])] if last else ["0", "-", "-"]
    note = f"It has {record.config.epochs} epochs in all. There is no result until the last."
    return Sheet("This run has not finished", ["epoch", "training loss", "training accuracy (%)"], [row], [note])


def _span(low: float | None, high: float | None) -> str:
    return "-" if low is None else f"{percent(low)} to {percent(high)}"


def balanced_interval(recalls: list[float | None], sizes: list[int]) -> tuple[float, float]:
    """From the classes' Wilson intervals, combined as independent errors (Zou and Donner, 2008)."""
    measured = np.array([(r, *wilson_interval(r, n)) for r, n in zip(recalls, sizes, strict=True) if r is not None])
    recall, low, high = measured.T
    below, above = (float(np.linalg.norm(end - recall)) / len(recall) for end in (low, high))
    return recall.mean() - below, recall.mean() + above


def _scores(outcome: Outcome) -> Sheet:
    record, result = outcome.record, outcome.result
    images = sum(result["test_counts"])
    balanced = balanced_interval(result["per_class"], result["test_counts"])
    rows = [
        ["balanced accuracy", percent(result["balanced_top1"]), _span(*balanced)],
        ["top-1 accuracy", percent(result["top1"]), _span(*wilson_interval(result["top1"], images))],
        *(
            [f"{name}-shot ({n} classes)", percent(result[name]), ""]
            for name, n in zip(GROUPS, result["group_sizes"], strict=True)
        ),
    ]
    further = {shown: value for shown in map(measure, _FURTHER) if (value := shown.read(outcome)) is not None}
    rows += ([shown.noun, shown.text(value) + " nats" * (shown.name == "nll"), ""] for shown, value in further.items())
    if (paper := paper_figure(record.config)) is not None:
        rows.append(["the paper's top-1", percent(paper), ""])
    notes = [f"On {images:,} test images, at the last step. Groups: {result['group_rule']}.", *caveats(record)]
    notes.append(f"The calibration error is over {CALIBRATION_BINS} bins.")
    if unmeasured := result["test_counts"].count(0):
        notes.append(f"{unmeasured} class(es) have no test image, and count in none of these figures.")
    return Sheet("Result", ["", "%", "95% interval"], rows, notes)


def _shifts(outcome: Outcome) -> Sheet:
    shifts = [measure(name) for name in SHIFTS]
    rows = [["uniform" if s.name == "accuracy" else s.heading, s.text(s.read(outcome))] for s in shifts]
    return Sheet("If the test classes' shares shift", ["", "accuracy (%)"], rows, [shifts[0].note])


def _class_record(record: Record, result: Row, i: int) -> dict[str, Any]:
    recall, size = result["per_class"][i], result["test_counts"][i]
    low, high = wilson_interval(recall, size) if size else (None, None)
    counts = {"train_images": record.data.train_counts[i], "test_images": size}
    return {"class": record.data.classes[i]} | counts | {"recall": recall, "low": low, "high": high}


def _per_class(classes: list[dict[str, Any]]) -> Sheet:
    rows = [
        [
            c["class"],
            f"{c['train_images']:,}",
            f"{c['test_images']:,}",
            percent(c["recall"]),
            _span(c["low"], c["high"]),
        ]
        for c in classes
    ]
    return Sheet("Recall by class", ["class", "training images", "test images", "recall (%)", "95% interval"], rows)


def _add_fit(section: Section, run: RunDir) -> None:
    fit = read_json(run.path / "fit.json")
    rows = [[name, percent(score), "chosen" * (name == fit["chosen"])] for name, score in fit["candidates"].items()]
    note = f"The aim was {fit['aim']}. The test images took no part in this choice."
    section.sheets.append(Sheet("What was tried, on validation images", ["", f"{fit['aim']} (%)", ""], rows, [note]))
    for number, mistake in enumerate(fit["mistakes"]):
        caption = (
            f"{mistake['label']}, taken for {mistake['predicted']} ({mistake['confidence']:.0%}): {mistake['name']}"
        )
        section.pictures.append(((run.path / "mistakes" / f"{number}.jpg").read_bytes(), caption))
