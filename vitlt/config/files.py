"""Finding and running config files."""

import runpy
import sys
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.config.checks import remember_given, resolve
from vitlt.config.fields import assign
from vitlt.config.values import parse_value
from vitlt.errors import UserError, suggestion


@cache
def _shipped_folder() -> Path:
    """`configs/` in a checkout; a wheel has it inside the package."""
    package = Path(str(resources.files("vitlt"))).resolve()
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


@cache
def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_shipped_folder().glob("*.py"))}


def split_spec(spec: str) -> tuple[Path, str]:
    """The file and the words of `configs/cifar10_lt.py:deit_t,drw240` or `cifar10_lt:deit_t,drw240`."""
    name, _, words = spec.partition(":")
    path, shipped = Path(name).expanduser(), shipped_configs()
    if path.is_file():
        return path.resolve(), words
    if path.stem in shipped and str(path.parent) in (".", "configs"):
        return shipped[path.stem], words
    hint = suggestion(path.stem, shipped) or f" These ship with vitlt: {', '.join(shipped)}."
    raise UserError(f"There is no config '{name}'.{hint}")


def run_file(path: Path) -> dict[str, Any]:
    """The names that a config file defines. It may import the modules beside it."""
    return _shipped_names(path) if path.parent == _shipped_folder() else _names(path)


@cache
def _shipped_names(path: Path) -> dict[str, Any]:
    return _names(path)


def _names(path: Path) -> dict[str, Any]:
    sys.path.append(str(path.parent))
    try:
        return runpy.run_path(str(path))
    except SyntaxError as error:
        raise UserError(f"{path} is not a Python config file: line {error.lineno}: {error.msg}.") from None
    finally:
        sys.path.pop()


def unchecked_config(spec: str) -> ConfigDict:
    path, words = split_spec(spec)
    names = run_file(path)
    if "get_config" not in names:
        cure = "Run it with `vitlt study`." if "TABLES" in names else "Define get_config(words) in it."
        raise UserError(f"{path.name} does not describe a single run. {cure}")
    return names["get_config"](words)


def load_config(spec: str, overrides: Mapping[str, str] | None = None) -> ConfigDict:
    """The checked config for `--config=spec` and any `--config.path=text`."""
    config = unchecked_config(spec)
    assign(config, {path: parse_value(path, text) for path, text in (overrides or {}).items()})
    remember_given(config, overrides or {})
    return resolve(config)
