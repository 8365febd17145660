"""Making, reading and setting the ConfigDict of the fields that `schema.py` and users' code declare."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from vitlt.config import registry
from vitlt.config.schema import FIELDS
from vitlt.errors import UserError, suggestion

COMPONENTS = ("embed", "backbone", "head")

# Sections that only act through phases, so runs that differ in them can share their first steps.
PHASE_SECTIONS = ("reweight", "resample", "freeze", "retrain", "correct")
# How a run is carried out on this machine. These change its result by rounding at most.
MACHINE_SECTIONS = ("machine", "deterministic")
# These start blank and get their default when the loss is known, since a user's loss may have another.
LOSS_OPTIONS = tuple(path for path, field in FIELDS.items() if path.startswith("loss.") and field.needs)


def default_config() -> ConfigDict:
    fields: dict[str, Any] = {}
    for path, field in FIELDS.items():
        section, _, name = path.rpartition(".")
        value = placeholder(field.kind) if field.optional or path in LOSS_OPTIONS else field.default
        (fields.setdefault(section, {}) if section else fields)[name] = value
    return ConfigDict(fields).lock()


def flatten(fields: Mapping[str, Any] | ConfigDict, prefix: str = "") -> dict[str, Any]:
    """`{"a.b": value}` for a config, or for its JSON."""

    def walk() -> Iterator[tuple[str, Any]]:
        for name, value in fields.items():
            if isinstance(value, Mapping | ConfigDict):
                yield from flatten(value, f"{prefix}{name}.").items()
            else:
                yield prefix + name, tuple(value) if isinstance(value, list) else value

    return dict(walk())


def field_type(path: str, config: ConfigDict | None = None) -> type:
    """Two users' losses may give one name different types; the one that `config` uses decides."""
    if path in FIELDS:
        return FIELDS[path].kind
    known = registry.all_own_fields() | (registry.own_fields(config) if config else {})
    if path not in known:
        raise UserError(f"A config has no field '{path}'.{suggestion(path, FIELDS | known)}")
    return known[path].kind


def put(config: ConfigDict, path: str, value: Any) -> None:
    """Sets or adds a field, unchecked."""
    prefix, _, name = path.rpartition(".")
    section = config[prefix] if prefix else config
    if path in FIELDS:
        section[name] = value
        return
    with section.unlocked():
        if name in section:
            del section[name]
        section[name] = value


def assign(config: ConfigDict, values: Mapping[str, Any]) -> None:
    for path, value in values.items():
        kind = field_type(path, config)
        if kind is float and type(value) is int:  # so that 100 and 100.0 are the same run
            value = float(value)
        if value is not None and not isinstance(value, kind):
            raise UserError(f"{path} takes a value of type {kind.__name__}, not {value!r}.")
        put(config, path, value)


def from_json(fields: Mapping[str, Any]) -> ConfigDict:
    """The config that `to_dict` was called on. A field added since then has its default.

    The fields of a user's loss or model are taken on trust, since a run opens without its code.
    """
    config = default_config()
    for path, value in flatten(fields).items():
        if path not in FIELDS and path.partition(".")[0] in registry.KINDS:
            put(config, path, value)
        else:
            assign(config, {path: value})
    return config


def spec_from[Spec](spec: type[Spec], section: ConfigDict, **others: Any) -> Spec:
    """The few typed values that a part takes. Blank fields keep the dataclass's defaults.

    If it has a field `options`, that gets the values which it does not name, as sorted pairs.
    """
    names = {field.name for field in dataclasses.fields(spec)}  # type: ignore[arg-type]
    values = {name: value for name, value in section.items() if value is not None}
    named = {name: value for name, value in values.items() if name in names}
    if "options" in names:
        named["options"] = tuple(sorted(item for item in values.items() if item[0] not in names))
    return spec(**named, **others)
