"""How a config file or a notebook adds a loss, a model or a word."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from vitlt.config import registry, vocabulary
from vitlt.config.digests import digest_of
from vitlt.config.fields import LOSS_OPTIONS
from vitlt.config.models import MODELS
from vitlt.config.rules import FINITE, Field
from vitlt.config.schema import FIELDS
from vitlt.errors import UserError


def register_loss[Code: Callable[..., Any]](name: str, *, splittable: bool = False) -> Callable[[Code], Code]:
    """Makes `name` a word that trains with an `Objective`, or with `loss(logits, labels, targets, counts)`.

    A function gives a value for each image. Its keyword-only parameters, or a class's fields, become config fields.
    `splittable` promises that an image's value depends on no other image, so that a batch may be taken in parts.
    """

    def register(loss: Code) -> Code:
        code = registry.UserCode(loss, digest_of(loss), _fields_of(loss, "loss"), splittable=splittable)
        _claim(name)
        if splittable and isinstance(loss, type):
            loss.splittable = True  # type: ignore[attr-defined]
        registry.LOSSES[name] = code
        return loss

    return register


def register_model[Code: Callable[..., Any]](name: str, *, recipe: str) -> Callable[[Code], Code]:
    """Makes `name` a word that trains `make(classes)`, a `Classifier`, with a built-in model's `recipe`.

    The function's keyword-only parameters become config fields.
    """
    if recipe not in MODELS:
        raise UserError(f"'{name}' has the recipe '{recipe}', but that must be one of {', '.join(MODELS)}.")

    def register(make: Code) -> Code:
        code = registry.UserCode(make, digest_of(make), _fields_of(make, "model"), recipe)
        _claim(name)
        registry.MODELS[name] = code
        return make

    return register


def register_word(name: str, fields: Mapping[str, Any]) -> None:
    """Makes `name` a word that sets `fields`, such as `{"freeze.start": 0.5, "freeze.embed": 0.1}`."""
    _claim(name)
    registry.WORDS[name] = dict(fields)


def _claim(name: str) -> None:
    """The user's own earlier meaning of the name goes, so that a file or a cell can be run again."""
    if vocabulary.is_built_in(name):
        raise UserError(f"'{name}' is one of vitlt's own words. Register yours under another, such as 'my_{name}'.")
    if not name or name != name.strip() or set(name) & set(",=|/\\"):
        raise UserError(f"'{name}' cannot be a word. Use letters, digits and underscores.")
    for known in (registry.LOSSES, registry.MODELS, registry.WORDS):
        known.pop(name, None)


def _fields_of(code: Callable[..., Any], section: str) -> dict[str, Field]:
    if isinstance(code, type) and dataclasses.is_dataclass(code):
        declared = [(f.name, f.type, f.default) for f in dataclasses.fields(code) if f.name not in ("parent", "name")]
    else:
        parameters = inspect.signature(code).parameters.values()
        bound = getattr(code, "keywords", ())  # by functools.partial, which makes them look keyword-only
        declared = [(p.name, p.annotation, p.default) for p in parameters if p.kind is p.KEYWORD_ONLY and not bound]
    fields = {}
    for name, annotation, default in declared:
        path = f"{section}.{name}"
        if type(default) is int and (annotation in (float, "float") or path in LOSS_OPTIONS):
            default = float(default)
        if type(default) not in (bool, int, float, str, tuple):
            raise UserError(f"The hyperparameter {path} needs a default that is a number, a bool, a string or a tuple.")
        if path in FIELDS and not (path in LOSS_OPTIONS and FIELDS[path].kind is type(default)):
            raise UserError(f"{path} is one of vitlt's own fields. Give your hyperparameter another name.")
        fields[name] = Field(default, "", FINITE if type(default) is float else None)
    return fields
