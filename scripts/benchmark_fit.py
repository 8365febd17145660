"""`vitlt fit` beside two peers in timm, on any folders that have `train/` and `test/`. Needs the `oracle` extra.

    python scripts/benchmark_fit.py FOLDER [FOLDER ...] [--out runs/fit-benchmark] [--contenders fit probe resnet18]

Each contender is a process that sees only `train/`, and is timed from its start to its end, with no feature cached.
Another process then labels `test/`. Figures are kept in --out, and a second call runs only what is missing.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean

from sklearn.metrics import recall_score

CONTENDERS = {
    "fit": "`vitlt fit`",
    "probe": "DINOv2-S and a logistic head, in timm",
    "resnet18": "ResNet-18 fine-tuned, in timm",
}


def measure(contender: str, folder: Path, out: Path) -> dict[str, float]:
    workdir, peers = out / folder.name / contender, Path(__file__).with_name("benchmark_fit_peers.py")
    program = [sys.executable, *(["-m", "vitlt.main"] if contender == "fit" else [peers, contender])]
    environment = os.environ | {"VITLT_CACHE_DIR": str(out / "cache")}

    def run(*arguments: object) -> str:
        command = [*map(str, program), *map(str, arguments)]
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout

    began = time.monotonic()
    run("fit", folder / "train", f"--workdir={workdir}")
    fitted = time.monotonic()
    rows = list(csv.DictReader(run("predict", workdir, folder / "test").splitlines()))
    ended = time.monotonic()
    truth = [Path(row["path"]).relative_to(folder / "test").parts[0] for row in rows]
    return {
        "accuracy": recall_score(truth, [row["label"] for row in rows], labels=sorted(set(truth)), average="macro"),
        "estimate": json.loads((workdir / "result.json").read_text())["balanced_top1"],
        "seconds": fitted - began,
        "predicted_per_second": len(rows) / (ended - fitted),
    }


def print_table(results: dict[str, dict[str, float]], sets: list[str], contenders: list[str]) -> None:
    measures = {
        "balanced accuracy on `test/` (%)": lambda found: f"{100 * found['accuracy']:.1f}",
        "its own estimate, less that": lambda found: f"{100 * (found['estimate'] - found['accuracy']):+.1f}",
        "seconds to fit": lambda found: f"{found['seconds']:.0f}",
        "images predicted a second": lambda found: f"{found['predicted_per_second']:.1f}",
    }
    for title, cell in measures.items():
        print(f"\n| {title} | {' | '.join(sets)} | mean |\n" + "| --- " * (len(sets) + 2) + "|")
        for contender in contenders:
            row = [results[f"{name}/{contender}"] for name in sets]
            row.append({key: mean(found[key] for found in row) for key in row[0]})
            print(f"| {CONTENDERS[contender]} | {' | '.join(map(cell, row))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--out", type=Path, default=Path("runs/fit-benchmark"))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    arguments = parser.parse_args()
    kept = arguments.out / "results.json"
    results = json.loads(kept.read_text()) if kept.exists() else {}
    for folder in arguments.folders:
        for contender in arguments.contenders:
            if (key := f"{folder.name}/{contender}") not in results:
                results[key] = measure(contender, folder, arguments.out.absolute())
                kept.write_text(json.dumps(results, indent=1) + "\n")
    print_table(results, [folder.name for folder in arguments.folders], arguments.contenders)


if __name__ == "__main__":
    main()
