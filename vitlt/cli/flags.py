"""Flags that several commands share."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from vitlt.errors import UserError

_COLUMNS = {"path_column": "images", "label_column": "classes", "group_column": "patients, parts or other groups"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def add_command(commands: Any, run: Callable[[argparse.Namespace], int | None], name: str, epilog: str = "") -> Parser:
    parser = commands.add_parser(name, help=run.__doc__, description=run.__doc__, epilog=epilog)
    parser.set_defaults(command=run)
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_skip_unreadable(parser: Parser) -> None:
    parser.add_argument("--skip_unreadable", action="store_true", help="leave out images that cannot be decoded")


def add_columns(parser: Parser) -> None:
    for name, holds in _COLUMNS.items():
        parser.add_argument(f"--{name}", metavar="HEADING", help=f"the label file's column of {holds}")


def columns_of(arguments: argparse.Namespace) -> dict[str, str | None]:
    return {name: getattr(arguments, name) for name in _COLUMNS}


def add_config(parser: Parser) -> None:
    parser.add_argument("--config", required=True, metavar="FILE:WORDS", help="a file, or the name of one that ships")
    parser.add_argument("--workdir", help="where results go (default: a readable name under runs/)")
    parser.add_argument("--data_dir", help="where the data is (default: $VITLT_DATA_DIR, or your cache folder)")
    add_skip_unreadable(parser)
    add_columns(parser)
    parser.set_defaults(overrides={})


def split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The other arguments, and `{"a.b": "value"}` for each `--config.a.b=value`."""
    others, overrides = [], {}
    for argument in argv:
        if not argument.startswith("--config."):
            others.append(argument)
            continue
        path, equals, text = argument.removeprefix("--config.").partition("=")
        if not equals:
            raise UserError(f"{argument} needs its value after an equals sign, as in {argument}=VALUE.")
        overrides[path] = text
    return others, overrides
