"""Writes docs/results.md from the files in results/. Given run or study folders, it first adds their results.

    python scripts/results.py [--hardware "one H100" FOLDER ...]

A file is named for its run's config, so a figure disappears from the page when its recipe changes.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from ml_collections import ConfigDict

from vitlt.config import load_config
from vitlt.runs.folder import RunDir, read_json, write_json
from vitlt.runs.naming import folder_name
from vitlt.runs.paper import paper_figure
from vitlt.study.load import load_study
from vitlt.system.text import percent

ROOT = Path(__file__).parent.parent
RESULTS, PAGE = ROOT / "results", ROOT / "docs" / "results.md"
_KEPT = ("top1", "many", "medium", "few", "per_class", "devices", "jax")

_OPENING = """\
# Results

Top-1 accuracy (%) on CIFAR-10's test set after training at ρ = 100, at the last epoch, with seed 0. *Few* is the
three classes that are rarest in the long-tailed set. A time is that of the run's own steps and of any that it shares
with others, without start-up and evaluation. One seed cannot tell apart figures within a point or two.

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


EXPERIMENTS = [
    Experiment("The paper's ResNet-32", "study", ("reproduce:resnet32",)),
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
            for words in ("resnet32,best,epochs=30", "vit_xs,drw,epochs=30", "vit_xs,best,epochs=30", "deit_t,best")
        ),
    ),
]


def shown_runs() -> set[str]:
    return {folder_name(config, RESULTS) for experiment in EXPERIMENTS for _, config, _ in experiment.rows()}


def add(run: RunDir, hardware: str) -> None:
    record, result = run.record(), run.result()
    epochs = [row for row in run.metrics() if row["split"] == "train"]
    seconds = sum(record.steps_per_epoch * record.config.batch_size / row["images_per_second"] for row in epochs)
    figures = {name: result[name] for name in _KEPT} | {"hardware": hardware, "minutes": round(seconds / 60, 1)}
    write_json(RESULTS / f"{folder_name(record.config, RESULTS)}.json", figures)


def row(label: str, config: ConfigDict, paper: float | None) -> str:
    path, cells = RESULTS / f"{folder_name(config, RESULTS)}.json", ["not run", percent(paper), "", "", ""]
    if path.exists():
        found = read_json(path)
        machine = f"{found['hardware']}, jax {found['jax']}"
        cells = [*map(percent, (found["top1"], paper, found["few"])), f"{found['minutes']:.0f} min", machine]
    return f"| {' | '.join([label, *cells])} |"


def page() -> str:
    lines = [_OPENING]
    for experiment in EXPERIMENTS:
        commands = [f"vitlt {experiment.command} --config={spec}" for spec in experiment.specs]
        lines += [f"## {experiment.title}", "", "```sh", *commands, "```", ""]
        lines += ["| | vitlt | paper | few | time | hardware |", "| --- | --- | --- | --- | --- | --- |"]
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
