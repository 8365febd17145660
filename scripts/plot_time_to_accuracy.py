"""Draws docs/time_to_accuracy.png from the files in results/."""

from statistics import mean

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from results import BEST_VIT_LENGTHS, QUICK_LENGTHS, ROOT, measured
from vitlt.config import load_config
from vitlt.report.plots import STYLE

LINES = {
    "quick": QUICK_LENGTHS,
    "best, ResNet-32": ("resnet32,best,epochs=30",),
    "best, small ViT": BEST_VIT_LENGTHS,
    "the paper's ResNet-32, DRW": ("resnet32,drw",),
    "the paper's ResNet-32, CE": ("resnet32,ce,epochs=30", "resnet32,ce"),
}
PAPERS_BEST = 75.7


def main() -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="seconds of training on a Zen 3 CPU", ylabel="test accuracy (%)")
    for label, line in LINES.items():
        points = [measured(load_config(f"cifar10_lt:{words}")) for words in line]
        seconds = [60 * mean(run["minutes"] for run in runs) for runs in points]
        axes.plot(seconds, [100 * mean(run["top1"] for run in runs) for runs in points], "o-", label=label)
    axes.axhline(PAPERS_BEST, color="grey", linestyle=":", label="the paper's best figure")
    axes.set_xticks(ticks := [30, 100, 300, 1000, 3000, 10_000], [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="lower left")
    figure.savefig(ROOT / "docs" / "time_to_accuracy.png", dpi=130)


if __name__ == "__main__":
    with matplotlib.rc_context(STYLE):
        main()
