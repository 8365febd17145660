"""`vitlt train`."""

import argparse
import logging
from typing import Any

from vitlt.cli.flags import add_command, add_config, positive
from vitlt.config import load_config, words

log = logging.getLogger(__name__)

EPILOG = f"""\
{words.HELP}

example:
  vitlt train --config=cifar10_lt:resnet32,drw,rho=10,epochs=30 --workdir=runs/a"""


def add_commands(commands: Any) -> None:
    parser = add_command(commands, train, "train", EPILOG)
    add_config(parser)
    parser.add_argument("--stop_after_steps", type=positive, metavar="N", help="save and exit after N more steps")
    hosts = parser.add_argument_group("several hosts (found without these under Slurm's srun)")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="an address of process 0")
    hosts.add_argument("--processes", type=positive, metavar="N")
    hosts.add_argument("--process_id", type=int, metavar="I")


def train(arguments: argparse.Namespace) -> None:
    """Train one run, or go on with it."""
    config = load_config(arguments.config, arguments.overrides)

    from vitlt.cli import summary
    from vitlt.system import processes, sharding
    from vitlt.training import api

    with processes.failing_together():
        processes.join(arguments.coordinator, arguments.processes, arguments.process_id)
        if not sharding.is_primary():
            logging.getLogger("vitlt").setLevel(logging.ERROR)
        result = api.train(
            config,
            arguments.workdir,
            arguments.data_dir,
            stop_after_steps=arguments.stop_after_steps,
            announce=summary.print_opening,
        )
    if not result.finished:
        log.info("Saved at step %d of %d. Run the same command to go on.", result.step, result.total_steps)
    elif sharding.is_primary():
        summary.print_result(result)
