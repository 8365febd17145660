"""The plots of a group of methods. Each function draws one, or returns None if there is nothing to draw."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, NullFormatter

from vitlt.config.fields import COMPONENTS
from vitlt.report.sheets import Group, Series
from vitlt.system.text import printable

_OKABE_ITO = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]  # distinct to the colour-blind too
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_OKABE_ITO),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,  # a class may have dollar signs in its name
    "pdf.fonttype": 42,
    "svg.hashsalt": "vitlt",
}
_MOST_NAMED = 20
_MOST_POINTS = 50
_MOST_CONFUSIONS = 6


def _axes(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.8, 3.2), layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def _legend(figure: Figure, group: Group) -> Figure:
    if len(group.series) > 1:
        figure.legend(loc="outside upper center", ncols=4 if all(len(s.label) < 12 for s in group.series) else 2)
    return figure


def _class_names(group: Group) -> list[str]:
    names = (printable(group.series[0].record.data.classes[i]) for i in group.head_to_tail)
    return [name if len(name) <= 14 else f"{name[:13]}…" for name in names]


def _by_class(group: Group, y: str, values: dict[str, np.ndarray], average: bool = True) -> tuple[Figure, Axes]:
    """From head to tail. Many classes are averaged in runs of neighbours, or the lines would be noise."""
    order = group.head_to_tail
    width = -(-len(order) // _MOST_POINTS) if average else 1
    figure, axes = _axes("class, largest to smallest" + f" (means of {width})" * (width > 1), y)
    for label, series in values.items():
        ranks = np.flatnonzero(~np.isnan(series[order]))
        sizes = np.bincount(ranks // width)
        x, means = (np.bincount(ranks // width, v)[sizes > 0] / sizes[sizes > 0] for v in (ranks, series[order][ranks]))
        axes.plot(x + 1, means, marker="o" if len(order) <= _MOST_NAMED else None, markersize=3, label=label)
    if len(order) <= _MOST_NAMED:
        names = _class_names(group)
        tilt: dict[str, Any] = {"rotation": 40, "ha": "right"} if max(map(len, names)) > 3 else {}
        axes.set_xticks(np.arange(len(order)) + 1, names, **tilt)
    return figure, axes


def accuracy(group: Group) -> Figure | None:
    if len(group.finished) < 2:
        return None
    figure, axes = _axes("balanced accuracy (%): each seed, and the mean", "")
    for position, series in enumerate(group.finished):
        values = [100 * result["balanced_top1"] for result in series.results]
        (dots,) = axes.plot(values, [position] * len(values), "o", alpha=0.45)
        axes.plot(np.mean(values), position, "|", color=dots.get_color(), markersize=16, markeredgewidth=2)
    axes.set_yticks(range(len(group.finished)), [series.label for series in group.finished])
    axes.set_ylim(len(group.finished) - 0.5, -0.5)
    return figure


def class_sizes(group: Group) -> Figure | None:
    distinct = {tuple(series.record.data.train_counts): series.label for series in reversed(group.series)}
    counts = {label: np.array(sizes, float) for sizes, label in reversed(distinct.items())}
    figure, axes = _by_class(group, "training images", counts, average=False)
    axes.set_yscale("log")
    plain = FuncFormatter(lambda value, _: f"{value:g}")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_formatter(plain)
    axes.yaxis.set_minor_formatter(plain if high < 20 * low else NullFormatter())
    return _legend(figure, group) if len(counts) > 1 else figure


def per_class(group: Group) -> Figure | None:
    if not group.finished:
        return None
    figure, axes = _by_class(group, "test accuracy (%)", {s.label: 100 * s.mean("per_class") for s in group.finished})
    axes.set_ylim(-3, 103)
    return _legend(figure, group)


def _curves(group: Group, training: bool, name: str, y: str, scale: float) -> Figure | None:
    figure, axes = _axes("epoch (dotted: a phase starts)", y)
    for series in group.series:
        split = "train" if training else "val" if "validation" in (series.results or [{}])[0] else None
        points: dict[float, list[float]] = {}
        for row in (row for run in series.runs for row in run.metrics()):
            if row["split"] == split or (split is None and row["split"] != "train"):
                points.setdefault(row["epoch"], []).append(scale * row[name])
        epochs = sorted(points)
        axes.plot(epochs, [np.mean(points[e]) for e in epochs], marker=None if training else ".", label=series.label)
    if max(len(np.asarray(line.get_xdata())) for line in axes.lines) < 2:
        return None
    for epoch in {epoch for series in group.series for epoch in series.phase_epochs}:
        axes.axvline(epoch, color="grey", linestyle=":", linewidth=1)
    return _legend(figure, group)


def training_loss(group: Group) -> Figure | None:
    return _curves(group, True, "loss", "training loss", 1)


def held_out_accuracy(group: Group) -> Figure | None:
    return _curves(group, False, "balanced_top1", "held-out balanced accuracy (%)", 100)


def calibration(group: Group) -> Figure | None:
    if not group.finished:
        return None
    figure, axes = _axes("confidence (%)", "accuracy (%)")
    axes.plot([0, 100], [0, 100], color="lightgrey", linestyle="-", linewidth=1)
    for series in group.finished:
        confidence, right, _ = series.predictions.calibration()
        axes.plot(100 * confidence, 100 * right, marker=".", label=series.label)
    return _legend(figure, group)


def head_norms(group: Group) -> Figure | None:
    norms = {series.label: series.mean("head_norms") for series in group.finished if series.results[0]["head_norms"]}
    return _legend(_by_class(group, "norm of the class's weights", norms)[0], group) if norms else None


def movement(group: Group) -> Figure | None:
    moved = [(i, s) for i, s in enumerate(group.finished) if all(result["movement"] for result in s.results)]
    if not moved:
        return None
    figure, axes = _axes("", "change in weights (% of their norm)")
    width = 0.8 / len(moved)
    for place, (i, series) in enumerate(moved):
        means = [100 * np.mean([result["movement"].get(name, 0) for result in series.results]) for name in COMPONENTS]
        colour, hatch = _OKABE_ITO[i % len(_OKABE_ITO)], "//" * (i // len(_OKABE_ITO))
        bars = axes.bar(
            np.arange(3) - 0.4 + width * (place + 0.5), means, width, color=colour, hatch=hatch, label=series.label
        )
        if len(moved) <= 4:  # or a frozen component's zero would look like a missing bar
            axes.bar_label(bars, fmt="%.2g", fontsize=7)
    axes.set_xticks(range(3), COMPONENTS)
    return _legend(figure, group)


def confusion(group: Group) -> Figure | None:
    shown: list[Series] = group.finished[:_MOST_CONFUSIONS]
    if not shown:
        return None
    order, across = group.head_to_tail, 1 if len(shown) == 1 else 2 if len(shown) in (2, 4) else 3
    down = -(-len(shown) // across)
    figure = Figure(figsize=(4.8, 3.8), layout="constrained")
    # With many classes, neighbours are pooled; a pixel for each pair would be too faint to see.
    pooled = -(-len(order) // 100)
    for i, series in enumerate(shown):
        axes = figure.add_subplot(down, across, i + 1)
        extent = (0.5, len(order) + 0.5, len(order) + 0.5, 0.5)
        shares = 100 * series.predictions.confusion(order, pooled)
        image = axes.imshow(shares, colormaps["Blues"], PowerNorm(0.5, 0, 100), extent=extent, interpolation="nearest")
        if len(shown) > 1:
            axes.set(xticks=[], yticks=[])
            axes.set_title(series.label, fontsize=8)
        elif len(order) <= _MOST_NAMED:
            axes.set_xticks(np.arange(len(order)) + 1, _class_names(group), rotation=90)
            axes.set_yticks(np.arange(len(order)) + 1, _class_names(group))
    figure.supxlabel("predicted class, largest to smallest" + f" (pooled by {pooled})" * (pooled > 1), fontsize=9)
    figure.supylabel("true class", fontsize=9)
    figure.colorbar(image, ax=figure.axes, label="% of the true class", shrink=0.8)
    return figure


PLOTS: dict[str, Callable[[Group], Figure | None]] = {
    "Accuracy by method": accuracy,
    "Accuracy from head to tail": per_class,
    "Class sizes": class_sizes,
    "Training loss": training_loss,
    "Accuracy during training": held_out_accuracy,
    "Movement after the first phase": movement,
    "Classifier weight norms": head_norms,
    "Calibration": calibration,
    "Confusion": confusion,
}
