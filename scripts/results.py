"""Writes docs/results.md from the files in results/. Given run or study folders, it first adds their results.

    python scripts/results.py [--hardware "one H100" FOLDER ...]

A file is named for its run's config, so a figure disappears from the page when its recipe changes.
"""

import argparse
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

from ml_collections import ConfigDict

from vitlt.config import load_config
from vitlt.report.outcome import Outcome
from vitlt.runs.folder import Row, RunDir, read_json, write_json
from vitlt.runs.naming import folder_name
from vitlt.runs.paper import paper_figure
from vitlt.study.load import load_study
from vitlt.system.text import percent

ROOT = Path(__file__).parent.parent
RESULTS, PAGE = ROOT / "results", ROOT / "docs" / "results.md"
_SCORES = ("many", "medium", "few", "ece")
_KEPT = ("top1", *_SCORES, "per_class", "devices", "jax")
_SEEDS = 3
_HEADER = ("", "vitlt", "seeds", "paper", "many", "medium", "few", "ECE", "time", "hardware")

_OPENING = """\
# Results

Accuracy (%) on CIFAR-10's test set after training at ρ = 100, at the last epoch. With several seeds, it is their mean
and standard deviation; one seed cannot tell apart figures within a point or two. *Many*, *medium* and *few* are the
three, four and three classes from the largest to the smallest, and ECE is the calibration error over 15 bins. A time is
that of the run's own steps and of any that it shares with others, without start-up and evaluation.

`python scripts/results.py` writes this page from the files in `results/`.
"""


@dataclass(frozen=True)
class Experiment:
    title: str
    command: str  # "study" or "train"
    specs: tuple[str, ...]
    remark: str = ""

    def rows(self) -> list[tuple[str, ConfigDict, float | None]]:
        """A label, a config and the paper's figure for each run."""
        if self.command == "train":
            configs = {spec.partition(":")[2]: load_config(spec) for spec in self.specs}
            return [(f"`{words}`", config, paper_figure(config)) for words, config in configs.items()]
        studies = map(load_study, self.specs)
        return [
            (cell.row, study.configs[cell.runs["0"]], cell.paper)
            for study in studies
            for table in study.tables
            for cell in table.cells
        ]


QUICK_LENGTHS = ("quick,epochs=2", "quick,epochs=3", "quick,epochs=4", "quick", "quick,epochs=10")
BEST_VIT_LENGTHS = ("vit_xs,best,epochs=30", "vit_xs,best,epochs=100,balanced_val")
_SHORTEST = "quick,epochs=2,batch_size=64,tau=0.65"

EXPERIMENTS = [
    Experiment("quick", "train", tuple(f"cifar10_lt:{words}" for words in (*QUICK_LENGTHS, _SHORTEST))),
    Experiment("The paper's ResNet-32", "study", ("reproduce:resnet32",)),
    Experiment("The choice of β", "study", ("table4:resnet32,rho=100",)),
    Experiment("The paper's DeiT-T", "study", ("reproduce:deit_t",)),
    Experiment(
        "Table 3 at small scale",
        "study",
        ("table3:cifar10,rho=100,vit_xs,epochs=30",),
        "The paper's figures are for DeiT-T at 224 px and 300 epochs. At this scale the rows are in the same order,\n"
        "and freezing the embedding costs nothing. Training the head adds more than training the blocks, but by a\n"
        "margin that one seed cannot confirm. The head alone wins back nothing for the three rarest classes.",
    ),
    Experiment(
        "Imbalance or size",
        "study",
        ("equal_size:rho=100,vit_xs,epochs=30",),
        "The paper's figures are for its full recipes. With as many images and steps, the long tail costs each model\n"
        "about 20 points. So imbalance itself hurts the ViT, but at this scale by no more points than the CNN, though\n"
        "by a larger share of its accuracy. The ViT is as far behind on the balanced set, so imbalance does not\n"
        "explain the gap between them. Re-sampling wins back nearly all of the ViT's loss, and little of the CNN's.",
    ),
    Experiment(
        "The best recipe",
        "train",
        tuple(
            f"cifar10_lt:{words}"
            for words in ("resnet32,best,epochs=30", "vit_xs,drw,epochs=30", *BEST_VIT_LENGTHS, "deit_t,best")
        ),
        "`balanced_val` takes 500 images of the largest class out of training. Neither model has reached the best\n"
        "published ResNet-32, ProCo's 85.9, which has 200 epochs, three views of each image and its\n"
        "best test epoch.",
    ),
    Experiment(
        "Every method",
        "study",
        ("methods:seeds=3,epochs=3",),
        "Each is on `quick`'s network and optimiser, with mirrored evaluation. The machine's speed drifted, so a time\n"
        "is good to about a quarter. [Methods](methods.md#what-the-table-shows) says where the order departs from the\n"
        "literature's.",
    ),
]


def files_of(config: ConfigDict) -> list[Path]:
    """One for each seed."""
    configs = [deepcopy(config) for _ in range(_SEEDS)]
    for seed, each in enumerate(configs):
        each.seed = seed
    return [RESULTS / f"{folder_name(each, RESULTS)}.json" for each in configs]


def measured(config: ConfigDict) -> list[Row]:
    return [read_json(path) for path in files_of(config) if path.exists()]


def shown_runs() -> set[str]:
    configs = (config for experiment in EXPERIMENTS for _, config, _ in experiment.rows())
    return {path.stem for config in configs for path in files_of(config)}


def add(run: RunDir, hardware: str) -> None:
    outcome = Outcome.read(run)
    record, result, seconds = outcome.record, outcome.result, outcome.training_seconds()
    figures = {name: result[name] for name in _KEPT} | {"hardware": hardware, "minutes": round(seconds / 60, 2)}
    write_json(RESULTS / f"{folder_name(record.config, RESULTS)}.json", figures)


def row(label: str, config: ConfigDict, paper: float | None) -> str:
    cells = ["not run", "", percent(paper), *[""] * 6]
    if runs := measured(config):
        top1, minutes = [run["top1"] for run in runs], mean(run["minutes"] for run in runs)
        spread = f" ± {percent(stdev(top1))}" if len(runs) > 1 else ""
        cells = [percent(mean(top1)) + spread, str(len(runs)), percent(paper)]
        cells += [percent(mean(run[name] for run in runs) if name in runs[0] else None) for name in _SCORES]
        cells += [f"{minutes:.0f} min" if minutes >= 10 else f"{60 * minutes:.0f} s", runs[0]["hardware"]]
    return f"| {' | '.join([label, *cells])} |"


def page() -> str:
    lines = [_OPENING]
    for experiment in EXPERIMENTS:
        commands = [f"vitlt {experiment.command} --config={spec}" for spec in experiment.specs]
        lines += [f"## {experiment.title}", "", "```sh", *commands, "```", ""]
        lines += [f"| {' | '.join(_HEADER)} |", "| --- " * len(_HEADER) + "|"]
        lines += [*(row(*each) for each in experiment.rows()), ""]
        lines += [experiment.remark, ""] if experiment.remark else []
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--hardware", help="what they ran on (default: as each run recorded it)")
    arguments = parser.parse_args()
    shown = shown_runs()
    for run in (RunDir(path.parent) for folder in arguments.folders for path in folder.rglob("result.json")):
        if folder_name(run.record().config, RESULTS) in shown:
            add(run, arguments.hardware or run.result()["devices"])
    PAGE.write_text(page(), "utf-8")


if __name__ == "__main__":
    main()
