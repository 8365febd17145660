"""Everything that needs a GPU, in pieces. A call works for under ten minutes; repeat it until it says "All done".

    python scripts/gpu.py --data_dir=DATA [--out=runs/gpu] [--only=tests]

The order is correctness, speed, then the paper's runs. Logs and reports land in --out, and the figures in
results/ and docs/results.md.
"""

import argparse
import signal
import subprocess
import sys
import time
from pathlib import Path

from benchmark import CASES

ROOT = Path(__file__).parent.parent
_SECONDS_TO_SAVE = 40


def pieces(out: Path, data: list[str]) -> dict[str, list[str]]:
    """Each resumes, or is short enough to start again."""
    vitlt, pytest = ["-m", "vitlt.main"], ["-m", "pytest", "-q", "-m", "not hub"]
    study = [*vitlt, "study", f"--workdir={out / 'paper'}", *data]
    headline = "--config=configs/cifar10_lt.py:deit_t,drw240"
    tests = {
        f"tests-{path.parent.name}-{path.stem.removeprefix('test_')}": [*pytest, str(path)]
        for path in sorted(ROOT.glob("tests/**/test_*.py"))
    }
    benchmark = [str(ROOT / "scripts" / "benchmark.py"), f"--json={out / 'benchmark.json'}", "--cases"]
    return {
        **tests,
        "headline": [*vitlt, headline, f"--workdir={out / 'headline'}", "--stop_after_steps=500", *data],
        **{f"benchmark-{case}": [*benchmark, case] for case in CASES},
        "paper-deit_t": [*study, "--config=reproduce:deit_t"],
        "paper-resnet32": [*study, "--config=reproduce:resnet32"],
        "best": [*vitlt, "--config=cifar10_lt:deit_t,best", f"--workdir={out / 'best'}", *data],
        "results": [str(ROOT / "scripts" / "results.py"), str(out)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data_dir")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"))
    parser.add_argument("--only", default="", help="the pieces whose names start with this")
    parser.add_argument("--minutes", type=float, default=9.5)
    arguments = parser.parse_args()
    out, deadline = arguments.out.absolute(), time.monotonic() + 60 * arguments.minutes - _SECONDS_TO_SAVE
    out.mkdir(parents=True, exist_ok=True)
    data = [f"--data_dir={Path(arguments.data_dir).expanduser().absolute()}"] if arguments.data_dir else []
    for name, command in pieces(out, data).items():
        done, log = out / f"{name}.done", out / f"{name}.log"
        if done.exists() or not name.startswith(arguments.only):
            continue
        print(name, flush=True)
        with (
            log.open("a") as file,
            subprocess.Popen([sys.executable, *command], cwd=ROOT, stdout=file, stderr=file) as process,
        ):
            try:
                process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGTERM)
                print("Out of time for this call. Call again to go on.")
                return
        print(*log.read_text().splitlines()[-20:], sep="\n")
        if process.returncode not in (0, 5):  # pytest's 5 is a file whose tests were all skipped
            sys.exit(f"{name} failed; see {log}.")
        done.touch()
    print("All done.")


if __name__ == "__main__":
    main()
