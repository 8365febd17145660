"""The plots on the practitioner's page."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from vitlt.report.account_text import gains
from vitlt.runs.folder import Row
from vitlt.system.text import printable

_CURVES, _LONGEST_NAME = 5, 24


def figures(result: Row) -> dict[str, Figure]:
    found = {"calibration": _calibration(result["reliability"])}
    if fit := result.get("fit"):
        found |= {"learning": _learning(result), "distance": _distance(fit["by_distance"])}
        if fit["catching"]:
            found["catching"] = _catching(fit["catching"])
    return found


def _axes(x: str, y: str, x_is_share: bool = True) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.4, 3.2))
    axes = figure.add_axes((0.12, 0.15, 0.84, 0.81), xlabel=x, ylabel=y, ylim=(-0.02, 1.02))
    for axis in (axes.yaxis, axes.xaxis)[: 1 + x_is_share]:
        axis.set_major_formatter(PercentFormatter(1, 0))
    return figure, axes


def _calibration(reliability: Row) -> Figure:
    figure, axes = _axes("confidence", "right answers")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(reliability["confidence"], reliability["accuracy"], "o-")
    return figure


def _learning(result: Row) -> Figure:
    curve, gain = result["fit"]["learning_curve"], np.array(gains(result), float)
    shares, recall = curve["shares"], np.array(curve["recall"], float)
    figure, axes = _axes("share of the photographs learnt from", "recall")
    chosen = np.argsort(-gain)[: min(_CURVES, np.isfinite(gain).sum())]
    lines = [axes.plot(shares, recall[:, i], "o-", linewidth=1, markersize=3)[0] for i in chosen]
    lines += axes.plot(shares, np.nanmean(recall, 1), "o-", color="black", linewidth=2)
    axes.set_xticks(shares)
    axes.legend(lines, [*(printable(result["classes"][i])[:_LONGEST_NAME] for i in chosen), "all classes"], ncols=2)
    return figure


def _distance(curve: Row) -> Figure:
    figure, axes = _axes("distance to the nearest training image (1 − cosine)", "right answers", x_is_share=False)
    axes.plot(curve["distance"], curve["accuracy"], "o-")
    axes.set_xlim(left=0)
    return figure


def _catching(catching: Row) -> Figure:
    figure, axes = _axes("false alarms: normal images that are stopped", "other images that are caught")
    axes.plot(catching["false_alarms"], catching["catches"])
    if point := catching["point"]:
        axes.plot(point["false_alarms"], point["caught"], "o", label="operating point")
        axes.legend(loc="lower right")
    return figure
