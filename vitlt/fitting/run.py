"""The stages of `fit`, in order."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from vitlt import __version__
from vitlt.data.dataset import Dataset, digest_of
from vitlt.decisions import Decisions, HeldOut, set_unfamiliar
from vitlt.evaluation.repeats import directions
from vitlt.fitting import FitResult
from vitlt.fitting.features import cached_features, count_uncached, last_features, side_by_side
from vitlt.fitting.findings import Fitted, write_findings
from vitlt.fitting.folder import FitFolder
from vitlt.fitting.folds import FOLDS, Folds
from vitlt.fitting.grouping import group_and_fold
from vitlt.fitting.options import Options
from vitlt.fitting.plan import FitPlan, make_plan, measure_pace
from vitlt.fitting.search import Search, search
from vitlt.inference.features import embedding_columns
from vitlt.report.account_page import write_fit_report
from vitlt.report.account_text import summary
from vitlt.runs.folder import FORMAT_VERSION, Row, write_json
from vitlt.runs.trained import Member, Trained, write_trained
from vitlt.runs.used import used_images
from vitlt.system import backend
from vitlt.system.text import percent

Announce = Callable[[Sequence[tuple[str, str]]], None]


def fit_dataset(
    dataset: Dataset, options: Options, data: str | Path, workdir: Path, announce: Announce = lambda lines: None
) -> FitResult:
    backend.tune_process()
    backend.warn_of_unused_gpu()
    folder = FitFolder(workdir)
    with folder.claimed():
        earlier = folder.result()
        before = earlier.get("fit", {})
        pace = before["pace"] if before.get("devices") == backend.describe_devices() else measure_pace()
        plan = make_plan(dataset, options, pace)
        members = [backbone.load(dataset) for backbone in plan.backbones]
        identity = _identity(dataset, options, members)
        if before.get("identity") == identity and folder.is_whole():
            return _result(workdir, earlier, ["Nothing has changed since the last fit in this folder."])
        announce(_plan_lines(dataset, options, plan, members, pace))

        features = [cached_features(member, dataset, dataset.train) for member in members]
        embeddings = directions(
            np.hstack([directions(last_features(*each)) for each in zip(members, features, strict=True)])
        )
        known = folder.known()
        grouping = group_and_fold(dataset, embeddings, known)
        frozen = dict(zip(plan.backbones, zip(members, features, strict=True), strict=True))
        found = search(dataset, frozen, grouping.folds, plan, options.augment or "light", folder.scratch)
        trained = _model(dataset, options, found, grouping.folds, Path(data).expanduser().absolute())

        staged = folder.staging()
        write_trained(staged, trained)
        result = write_findings(staged, Fitted(dataset, options, embeddings, grouping, found, trained))
        changes = known.changes_to(grouping.known) if known else []
        changes += _other_changes(earlier, result, identity, folder.place_for_earlier())
        result["fit"] |= {"identity": identity, "pace": pace, "devices": backend.describe_devices(), "changes": changes}
        write_json(staged / "result.json", {"format_version": FORMAT_VERSION} | result)
        folder.publish(staged)
        return _result(workdir, result, changes)


def _model(dataset: Dataset, options: Options, found: Search, folds: Folds, data: Path) -> Trained:
    members, train, counted = found.best.refit(), dataset.train, folds.counted
    assert train.digests is not None
    frozen, features = zip(
        *found.best.frozen.values(), strict=True
    )  # a tuned network would know its own images too well
    unfamiliar = set_unfamiliar(side_by_side(frozen, features), train.labels, folds.groups)
    decisions = Decisions(
        held_out=HeldOut(found.logits[counted], train.labels[counted], folds.groups[counted], train.digests[counted]),
        unfamiliar=replace(unfamiliar, columns=embedding_columns(frozen)),
    )
    if options.natural_frequencies:
        decisions = decisions.with_frequencies(folds.counts)
    if options.normal is not None and options.catch:
        decisions = decisions.with_operating_point(dataset.classes.index(options.normal), options.catch)
    return Trained(
        tuple(members),
        list(dataset.classes),
        folds.counts.tolist(),
        corrections=["class-balanced heads"],
        used=used_images(train),
        decisions=decisions,
        data_path=str(data),
    )


def _identity(dataset: Dataset, options: Options, members: Sequence[Member]) -> dict[str, Any]:
    texts = [np.asarray(column).tolist() for split in dataset.splits.values() for column in (split.names, split.groups)]
    return asdict(options) | {
        "weights": [member.digest for member in members],
        "data": [dataset.fingerprint, digest_of(ascii(texts).encode())],
        "version": __version__,
    }


def _other_changes(earlier: Row, result: Row, identity: dict[str, Any], kept_in: Path | None) -> list[str]:
    before = earlier.get("fit", {}).get("identity", {})
    names = [name for name in Options.__dataclass_fields__ if name != "weights" and name in before]
    changes = [
        f"--{name} was {before[name]}, and is {identity[name]}" for name in names if before[name] != identity[name]
    ]
    if "balanced_top1" in earlier:
        then, now = percent(earlier["balanced_top1"]), percent(result["balanced_top1"])
        changes.append(f"Balanced accuracy was {then}%, and is {now}%")
    return changes + [f"The earlier model is in {kept_in}"] * bool(kept_in)


def _plan_lines(
    dataset: Dataset, options: Options, plan: FitPlan, members: Sequence[Member], pace: float
) -> list[tuple[str, str]]:
    aim = "classes count as often as they occur here" if options.natural_frequencies else "every class counts equally"
    work = plan.other_gigaflops + sum(
        backbone.gigaflops * count_uncached(member, split)
        for backbone, member in zip(plan.backbones, members, strict=True)
        for split in dataset.splits.values()
    )
    tuning = {
        "whole": [f"fine-tuning with {options.augment or 'light'} augmentation"],
        "last blocks": ["tuning the last blocks"],
    }
    extras = [*map(str, plan.extras), *tuning.get(plan.tuning or "", [])]
    tested = (
        f"; the {len(dataset.splits['test']):,} test images are only for the report" if "test" in dataset.splits else ""
    )
    lines = {
        "Aim": f"{options.aim}: {aim}" + " (otherwise, use --natural_frequencies)" * (not options.natural_frequencies),
        "Model": f"linear heads on {' and '.join(map(str, plan.backbones))}, which see the whole frame",
        "Also tried": "; ".join(extras)
        or ("nothing, since no further step fits in --minutes" if options.minutes else ""),
        "Choices": f"by {FOLDS}-fold cross-validation that keeps repeated shots together{tested}",
        "Expected time": f"about {max(1, round(work / pace / 60))} min on {backend.describe_devices()}",
    }
    return [(name, text) for name, text in lines.items() if text]


def _result(workdir: Path, result: Row, changes: list[str]) -> FitResult:
    page, (low, high) = write_fit_report(workdir, workdir / "report"), result["balanced_top1_interval"]
    warnings, sentences = summary(result)
    return FitResult(workdir, page, result["balanced_top1"], (low, high), warnings + sentences, changes, dict(result))
