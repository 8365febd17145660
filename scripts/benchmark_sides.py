"""One side of `benchmark.py`, as a process that answers its requests."""

import json
import sys


def main(name: str, spec: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    if "torch" in name:
        from benchmark_torch import Torch

        contender = Torch(spec, tuned=name == "tuned_torch")
    else:
        from benchmark_vitlt import Vitlt

        contender = Vitlt(spec, plain=name == "plain_flax")
    for line in sys.stdin:
        request, *values = json.loads(line)
        print(json.dumps(getattr(contender, request)(*values)), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
