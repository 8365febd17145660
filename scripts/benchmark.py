"""Times vitlt and its peers in turn on this machine, and prints the median ratios. Needs the `oracle` extra.

    python scripts/benchmark.py [--cases resnet32 deit_t_32] [--peers torch tuned_torch plain_flax] [--trace DIR]

Each side is a process of its own that stays warm, and the sides take turns, so a drift in the machine's speed
reaches them all. The images are random: speed does not depend on what they show.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from vitlt.system.host import with_huge_pages

CASES = {  # the config, and GMACs for an image
    "resnet32": ("cifar10_lt:resnet32", 0.069),
    "quick": ("cifar10_lt:quick", 0.0313),
    "deit_t_32": ("cifar10_lt:deit_t,native", 0.365),
    "deit_t_224": ("cifar10_lt:deit_t", 1.25),
    "resnet50": ("imagenet_lt:resnet50", 4.09),
    "deit_s": ("imagenet_lt:deit_s", 4.6),
}
PEERS = ("torch", "tuned_torch", "plain_flax")
TASKS = {"train": 6, "evaluate": 2}  # FLOPs for each MAC of the forward pass


class Side:
    """A `benchmark_sides.py` process, which answers each line with one of JSON."""

    def __init__(self, name: str, spec: str, arguments: argparse.Namespace, cache: str) -> None:
        python = arguments.torch_python if "torch" in name else sys.executable
        command = [python, Path(__file__).with_name("benchmark_sides.py"), name, spec]
        # Three processes share one GPU here, so JAX must not take all of its memory.
        environment = {"VITLT_CACHE_DIR": cache, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        # The vitlt command asks for huge pages, so PyTorch is given them too.
        environment = (dict(os.environ) if name == "plain_flax" else with_huge_pages()) | environment
        began = time.monotonic()
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )
        self.ask("first_step")
        self.seconds_to_first_step = time.monotonic() - began
        self.ask("warm_up")

    def ask(self, request: str, *values: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([request, *values]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit(f"{self.process.args} failed."))

    def close(self) -> None:
        self.process.communicate()


def start_sides(case: str, arguments: argparse.Namespace, cache: str) -> dict[str, Side]:
    """With `--together` they start at once. Otherwise vitlt starts twice, so that its second start is cached."""
    names, start = ("vitlt", *arguments.peers), partial(Side, spec=CASES[case][0], arguments=arguments, cache=cache)
    if arguments.together:
        with ThreadPoolExecutor(len(names)) as pool:
            return dict(zip(names, pool.map(start, names), strict=True))
    cold = start("vitlt")
    cold.close()
    return {"cold": cold} | {name: start(name) for name in names}


def measure(case: str, sides: dict[str, Side], arguments: argparse.Namespace) -> dict[str, Any]:
    starts = {name: side.seconds_to_first_step for name, side in sides.items()}
    sides.pop("cold", None)
    found = sides["vitlt"].ask("describe") | {"start": {} if arguments.together else starts}
    for task in TASKS:
        found[task] = {name: [] for name in sides}
        for _ in range(arguments.repeats):
            for name, side in sides.items():
                found[task][name].append(side.ask("images_per_second", task, arguments.seconds))
    found["peak_gb"] = {name: side.ask("peak_bytes") / 1e9 for name, side in sides.items()}
    found["augmentation_share"] = sides["vitlt"].ask("augmentation_seconds") * median(found["train"]["vitlt"])
    found["matrix_gflops"] = sides["vitlt"].ask("matrix_gflops")
    if arguments.trace:
        sides["vitlt"].ask("trace", str(arguments.trace / case))
    for side in sides.values():
        side.close()
    return found


def print_tables(results: dict[str, Any]) -> None:
    first = next(iter(results.values()))
    peers, peak = list(first["train"])[1:], max(found["matrix_gflops"] for found in results.values())
    print(f"\n{first['machine']}; large matrix products reach {peak:,.0f} GFLOP/s.\n")
    print("| case | batch | task | vitlt, images/s | of matrix speed |", *(f"× {peer} |" for peer in peers))
    print("| --- " * (5 + len(peers)) + "|")
    for task, flops in TASKS.items():
        for case, found in results.items():
            ours = found[task]["vitlt"]
            ratios = [[a / b for a, b in zip(ours, found[task][peer], strict=True)] for peer in peers]
            cells = [f"{median(each):.2f} ({min(each):.2f} to {max(each):.2f}) |" for each in ratios]
            share = median(ours) * flops * CASES[case][1] / peak
            print(f"| {case} | {found['batch']} | {task} | {median(ours):,.1f} | {share:.0%} |", *cells)
    print("\n| case | augmentation | first step, cold | cached | peak GB |", *(f"{p}: first step, GB |" for p in peers))
    print("| --- " * (5 + len(peers)) + "|")
    for case, found in results.items():
        start = defaultdict(lambda: "-", {name: f"{seconds:.0f} s" for name, seconds in found["start"].items()})
        ours = f"{start['cold']} | {start['vitlt']} | {found['peak_gb']['vitlt']:.1f}"
        theirs = [f"{start[peer]}, {found['peak_gb'][peer]:.1f} |" for peer in peers]
        print(f"| {case} | {found['augmentation_share']:.1%} | {ours} |", *theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS[:2])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4.0, help="the least that each timing lasts")
    parser.add_argument("--torch_python", default=sys.executable, help="if PyTorch is in another environment")
    parser.add_argument("--together", action="store_true", help="start every side at once, and leave start-up untimed")
    parser.add_argument("--trace", type=Path, help="write a profiler trace of vitlt's step for each case here")
    parser.add_argument("--json", type=Path, help="keep the timings here, and skip the cases that it already has")
    arguments = parser.parse_args()
    results = json.loads(arguments.json.read_text()) if arguments.json and arguments.json.exists() else {}
    cases = [case for case in arguments.cases if case not in results]
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(len(CASES)) as pool:
        start = partial(start_sides, arguments=arguments, cache=cache)
        started = list(pool.map(start, cases)) if arguments.together else map(start, cases)
        for case, sides in zip(cases, started, strict=True):
            results[case] = measure(case, sides, arguments)
            print(f"Timed {case}.", file=sys.stderr)
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    print_tables({case: results[case] for case in arguments.cases})


if __name__ == "__main__":
    main()
