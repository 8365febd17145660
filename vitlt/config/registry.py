"""Losses and models that a user's config file adds by name."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict


@dataclass(frozen=True)
class UserCode:
    function: Callable[..., Any]
    digest: str
    recipe: str = ""


LOSSES: dict[str, UserCode] = {}
MODELS: dict[str, UserCode] = {}


def _digest(function: Callable[..., Any]) -> str:
    """Covers the function's whole file and the modules beside it, since it may call anything there."""
    path = Path(inspect.getfile(function))
    if not path.is_file():  # a notebook cell
        return hashlib.sha256(inspect.getsource(function).encode()).hexdigest()
    used = {inspect.getmodule(value) for value in function.__globals__.values()} & set(sys.modules.values())
    files = {Path(file) for module in used if (file := getattr(module, "__file__", None))}
    beside = sorted(file for file in files if file.parent == path.parent and file != path)
    return hashlib.sha256(b"".join(file.read_bytes() for file in [path, *beside])).hexdigest()


def register_loss[Function: Callable[..., Any]](name: str) -> Callable[[Function], Function]:
    """Makes `name` a word that trains with `loss(logits, labels, targets, counts)`, which gives a value per image."""

    def register(loss: Function) -> Function:
        LOSSES[name] = UserCode(loss, _digest(loss))
        return loss

    return register


def register_model[Function: Callable[..., Any]](name: str, *, recipe: str) -> Callable[[Function], Function]:
    """Makes `name` a word that trains `make(classes)`, a `Classifier`, with a built-in model's `recipe`."""

    def register(make: Function) -> Function:
        MODELS[name] = UserCode(make, _digest(make), recipe)
        return make

    return register


def code_digests(config: ConfigDict) -> dict[str, str]:
    """Part of a run's identity, so that edited code never gets an old result."""
    used = {"loss": LOSSES.get(config.loss.name), "model": MODELS.get(config.model.name)}
    return {role: code.digest for role, code in used.items() if code}
