"""Finding and running config files."""

import re
import runpy
import sys
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.config.checks import remember_given, resolve
from vitlt.config.digests import running_file
from vitlt.config.fields import assign
from vitlt.config.imports import drop_stale_modules
from vitlt.config.values import parse_value
from vitlt.errors import UserError, suggestion

_searched: list[str] = []  # the folders that were added to sys.path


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
    drive = 2 if re.match(r"[A-Za-z]:[\\/]", spec) else 0
    name, _, words = spec[drive:].partition(":")
    name = spec[:drive] + name
    path, shipped = Path(name).expanduser(), shipped_configs()
    if path.is_file():
        return path.resolve(), words
    if path.stem in shipped and str(path.parent) in (".", "configs"):
        return shipped[path.stem], words
    hint = suggestion(path.stem, shipped) or f" These ship with vitlt: {', '.join(shipped)}."
    raise UserError(f"There is no config '{name}'.{hint}")


def run_file(path: Path) -> dict[str, Any]:
    """The names that a config file defines. It may import the modules beside it, which are read as they are now."""
    if path.parent == _shipped_folder():
        return _shipped_names(path)
    _search_beside(path)
    drop_stale_modules(path)
    names = _names(path)
    return _names(path) if drop_stale_modules(path) else names  # it found more of them, by extending sys.path


def _search_beside(path: Path) -> None:
    """For good, since a loss may import when it is called. After the libraries, and before earlier configs' folders."""
    folder = str(path.parent)
    if folder in _searched or folder not in sys.path:
        _searched[:] = [folder, *(other for other in _searched if other != folder)]
        sys.path[:] = [entry for entry in sys.path if entry not in _searched] + _searched


@cache
def _shipped_names(path: Path) -> dict[str, Any]:
    return _names(path)


def _names(path: Path) -> dict[str, Any]:
    token = running_file.set(path)
    try:
        return runpy.run_path(str(path))
    except SyntaxError as error:
        raise UserError(
            f"{error.filename or path} is not a Python config file: line {error.lineno}: {error.msg}."
        ) from None
    finally:
        running_file.reset(token)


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
    # Names go first, since the loss and the model decide the types of their own fields.
    for path, text in sorted((overrides or {}).items(), key=lambda item: not item[0].endswith(".name")):
        assign(config, {path: parse_value(path, text, config)})
    remember_given(config, overrides or {})
    return resolve(config)
