"""Finds the user's own modules that a file imports, and keeps Python from serving an old version of them."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

_LIBRARIES = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parent.parent)
_IMPORTERS = ("import_module", "__import__", "run_path", "run_module", "spec_from_file_location")
_imported: dict[Path, bytes] = {}  # what each file held when its module was last dropped


def is_local(path: Path) -> bool:
    """Not part of Python, of an installed library or of vitlt."""
    return not {"site-packages", "dist-packages"} & set(path.parts) and not any(map(path.is_relative_to, _LIBRARIES))


def local_modules(path: Path) -> dict[Path, str]:
    """The files, with their modules' names, of every local module that `path` may import, directly or in turn."""
    importlib.invalidate_caches()
    found, waiting = {path: ""}, [path]
    while waiting:
        importer = waiting.pop()
        for file, name in _imported_by(importer, found[importer]):
            if (file := file.resolve()) not in found and is_local(file):
                found[file] = name
                waiting.append(file)
    del found[path]
    return found


def drop_stale_modules(path: Path) -> bool:
    """If any module that `path` imports may have changed, all of them will be read afresh. Says whether it was so."""
    modules = local_modules(path)

    def is_current(file: Path, name: str) -> bool:
        source = getattr(sys.modules.get(name), "__file__", None) or file  # another folder may have had that name
        return _imported.get(file) == file.read_bytes() and Path(source).resolve() == file

    if all(is_current(file, name) for file, name in modules.items()):
        return False
    packages = {name.partition(".")[0] for name in modules.values()}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    for file in modules:
        _imported[file] = file.read_bytes()
        with suppress(OSError):  # Python trusts this if the source has the same size and second
            Path(importlib.util.cache_from_source(file)).unlink()
    return True


def _imported_by(file: Path, module: str) -> Iterator[tuple[Path, str]]:
    statements, by_computed_name = _imports_in(file.read_bytes()) if file.suffix == ".py" else ((), False)
    package = module.split(".") if file.stem == "__init__" else module.split(".")[:-1]
    for level, name in statements:
        parts = [part for part in name.split(".") if part]
        if level:
            yield from _below([file.parents[level - 1]], package[: len(package) - level + 1], parts)
        else:
            yield from _absolute(parts)
    if by_computed_name:  # so it may be any module here, or in a package here
        yield from _below([file.parent], package, ["*"])


@cache
def _imports_in(source: bytes) -> tuple[list[tuple[int, str]], bool]:
    """The level and dotted name of each import, wherever it stands, and whether any other is by a computed name."""
    found, by_computed_name = [], False
    with suppress(SyntaxError):  # running the file reports it
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(names):
                    found += [(0, alias.name) for alias in names]
                case ast.ImportFrom(module, names, level):
                    found += [(level, f"{module or ''}.{alias.name}") for alias in names]
                case ast.Call(ast.Name(function) | ast.Attribute(_, function), arguments) if function in _IMPORTERS:
                    match function, arguments:
                        case "import_module", [ast.Constant(str(name))]:
                            found.append((0, name))
                        case _:
                            by_computed_name = True
    return found, by_computed_name


def _absolute(parts: Sequence[str]) -> Iterator[tuple[Path, str]]:
    # Not `importlib.util.find_spec`, which answers with whatever was imported under that name before.
    spec = next(filter(None, (finder.find_spec(parts[0], None) for finder in sys.meta_path)), None)
    if spec is None:
        return
    if spec.has_location and Path(str(spec.origin)).is_file():
        yield Path(str(spec.origin)), parts[0]
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    yield from _below([folder for folder in folders if is_local(folder.resolve())], parts[:1], parts[1:])


def _below(folders: Sequence[Path], package: Sequence[str], parts: Sequence[str]) -> Iterator[tuple[Path, str]]:
    """The modules along a dotted name that starts in these folders. A star is all of them."""
    for folder in folders if parts else ():
        for entry in sorted(folder.iterdir()) if parts[0] == "*" else (folder / f"{parts[0]}.py", folder / parts[0]):
            name = [*package, entry.stem]
            if entry.suffix == ".py" and entry.stem != "__init__" and entry.is_file():
                yield entry, ".".join(name)
            elif (entry / "__init__.py").is_file():
                yield entry / "__init__.py", ".".join(name)
                yield from _below([entry], name, parts if parts[0] == "*" else parts[1:])
            elif entry.is_dir() and parts[0] != "*":
                yield from _below([entry], name, parts[1:])
