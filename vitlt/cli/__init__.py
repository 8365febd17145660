"""The commands: flags, exit codes and what a person sees. Each imports JAX only once its arguments are good."""

import argparse
from collections.abc import Sequence

from vitlt import __version__
from vitlt.cli import apply, fit, inspect, study, train
from vitlt.cli.flags import Parser, columns_of, split_overrides
from vitlt.errors import UserError

_COMMANDS = (train, study, fit, inspect, apply)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="vitlt", description="Train image classifiers on imbalanced data.", epilog=train.EPILOG)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMANDS:
        module.add_commands(commands)
    if argv and argv[0].startswith("--") and argv[0] not in ("--help", "--version"):
        argv = ["train", *argv]
    others, overrides = split_overrides(argv or ["--help"])
    arguments = parser.parse_args(others)
    if overrides and "overrides" not in arguments:
        raise UserError(f"--config.{next(iter(overrides))} has no effect on this command. Drop it.")
    if "overrides" in arguments and arguments.skip_unreadable:
        overrides["data.skip_unreadable"] = "True"
    if "overrides" in arguments:
        overrides |= {f"data.{name}": heading for name, heading in columns_of(arguments).items() if heading}
    arguments.overrides = overrides
    return arguments
