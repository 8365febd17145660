"""Digests of a user's loss or model, which change whenever what it computes may have."""

import dis
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from vitlt.config.imports import is_local, local_modules

running_file: ContextVar[Path | None] = ContextVar("running_file", default=None)  # the config that vitlt is running


def digest_of(code: Callable[..., Any]) -> Callable[[], str]:
    """Of its file and every local module that this imports, as they are now.

    A config file has just been read afresh, so its text decides all but the arguments that made `code`. Elsewhere, as
    in a notebook, the values that it reads may change at any time, so they are looked at on each call.
    """
    config_file, source = running_file.get(), _source_of(code)
    path = source if source and is_local(source) else config_file
    files = [path, *sorted(local_modules(path))] if path else []
    text = hashlib.sha256(b"".join(file.read_bytes() for file in files))

    def digest() -> str:
        total = text.copy()
        if not (config_file and _takes_all_from_its_module(code) and path == source):
            total.update("\n".join(_described(code, (), {})).encode())
        return total.hexdigest()

    if config_file:
        fixed = digest()
        return lambda: fixed
    return digest


def _takes_all_from_its_module(code: Any) -> bool:
    return "<locals>" not in getattr(code, "__qualname__", "<locals>") and not hasattr(code, "__wrapped__")


def _source_of(code: Any) -> Path | None:
    code = inspect.unwrap(code)
    if isinstance(code, partial):
        return _source_of(code.func)
    try:
        path = Path(inspect.getfile(code if isinstance(code, FunctionType | type) else type(code)))
    except (TypeError, OSError):
        return None
    return path.resolve() if path.is_file() else None


def _is_users(value: Any) -> bool:
    """Defined in a notebook, a config file or a local module."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    file = getattr(sys.modules.get(name), "__file__", None)
    return is_local(Path(file).resolve()) if file else name.partition(".")[0] not in sys.stdlib_module_names


def _described(value: Any, names: Collection[str], seen: dict[int, Any]) -> Iterator[str]:
    """A value and all of the user's that it refers to, the same in any process. `names` may be read from a module."""
    if value is None or isinstance(value, int | float | complex | str | bytes):
        yield repr(value)
        return
    if not isinstance(value, tuple | ModuleType) and id(value) in seen:
        return
    seen[id(value)] = value  # held, so that no other object gets its id
    yield type(value).__name__
    if isinstance(value, ModuleType) and _is_users(value):
        parts: Any = [(name, vars(value)[name]) for name in sorted(names) if name in vars(value)]
        names = set(names) - {name for name, part in parts if isinstance(part, ModuleType)}  # modules form circles
    elif isinstance(value, FunctionType) and _is_users(value) and is_local(Path(value.__code__.co_filename).resolve()):
        names = _names_in(value.__code__)
        read = {name: value.__globals__[name] for name in sorted(names) if name in value.__globals__}
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, read, _closure(value), _imported(value)]
    else:
        parts = _parts_of(value)
    for part in parts:
        yield from _described(part, names, seen)


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _closure(function: FunctionType) -> list[Any]:
    found = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            found.append(cell.cell_contents)
    return found


def _imported(function: FunctionType) -> list[ModuleType]:
    """The local modules that it imports in its body. They are imported now, so that calling it changes no digest."""
    found = []
    for name in sorted(_imports_in(function.__code__)):
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(name.partition(".")[0])
            if spec and is_local(Path(spec.origin or ".").resolve()) and spec.origin not in ("built-in", "frozen"):
                found += [importlib.import_module(spec.name), importlib.import_module(name)]
    return found


def _imports_in(code: CodeType) -> set[str]:
    own = {step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"}
    return own.union(*(_imports_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _is_written(name: str, member: Any) -> bool:
    """By the class's author, rather than added by Python or Flax."""
    if name.startswith("__"):
        return name == "__call__"
    return name != "parent" and (name[0] != "_" or isinstance(member, FunctionType | int | float | str | tuple))


def _parts_of(value: Any) -> Any:
    match value:
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
        case Mapping():
            return list(value.items())
        case list() | tuple():
            return value
        case set() | frozenset():
            return sorted(map(repr, value))
        case partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case property():
            return [value.fget]
        case staticmethod() | classmethod():
            return [value.__func__]
        case type() if _is_users(value):
            return value.__bases__, {name: part for name, part in vars(value).items() if _is_written(name, part)}
        case ModuleType():
            return [value.__name__]
        case FunctionType() if "<locals>" in value.__qualname__ and not hasattr(value, "__wrapped__"):
            return [value.__qualname__, *_closure(value)]  # made by a library, such as an initialiser
    if hasattr(value, "__wrapped__"):  # by jax.jit, say
        return [value.__wrapped__]
    if hasattr(value, "__qualname__"):
        return getattr(value, "__module__", None), value.__qualname__
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return array.shape, array.tolist() if array.dtype.hasobject else hashlib.sha256(array.tobytes()).digest()
    if is_dataclass(value):
        return type(value), [getattr(value, field.name) for field in fields(value) if field.repr]
    return [type(value), vars(value)] if _is_users(type(value)) and hasattr(value, "__dict__") else [repr(value)]
