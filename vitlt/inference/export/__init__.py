"""A finished model as a file for use without vitlt. Each format checks its file against the model first."""

from dataclasses import dataclass
from pathlib import Path

from vitlt.errors import UserError
from vitlt.inference.engine import require_onnx
from vitlt.inference.export.int8 import Cost
from vitlt.inference.model import Model
from vitlt.system.paths import write_whole

SUFFIXES = (".onnx", ".safetensors", ".jaxexport")


@dataclass(frozen=True)
class Exported:
    files: list[Path]
    int8_cost: Cost | None = None


def export(
    model: Model, path: Path, overwrite: bool = False, *, int8: bool = False, data: str | Path | None = None
) -> Exported:
    """`data` are labelled images on which to measure what `int8` costs; by default, those that made the model."""
    paths = [path, path.with_name(f"{path.name}.json")] if path.suffix == ".jaxexport" else [path]
    _check_request(model, paths, overwrite, int8, data)
    cost = None
    if path.suffix == ".onnx":
        require_onnx("ONNX export")
        from vitlt.inference.export.for_onnx import onnx_file

        content, cost = onnx_file(model, int8, data)
        contents = [content]
    elif path.suffix == ".safetensors":
        from vitlt.inference.export.for_timm import safetensors_file

        contents = [safetensors_file(model)]
    else:
        from vitlt.inference.export.for_jax import jax_files

        contents = jax_files(model)
    for each, content in zip(paths, contents, strict=True):
        write_whole(each, content)
    return Exported(paths, cost)


def _check_request(model: Model, paths: list[Path], overwrite: bool, int8: bool, data: str | Path | None) -> None:
    path = paths[0]
    if path.suffix not in SUFFIXES:
        raise UserError(f"The file's name gives its format, and must end in {', '.join(SUFFIXES)}.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent}. Make it first.")
    if path.name == "model.safetensors" and path.with_name("model.json").exists():
        raise UserError(f"{path} holds a model's own weights. Choose another name, or another folder.")
    if not overwrite and (taken := next(filter(Path.exists, paths), None)):
        raise UserError(f"{taken} exists. Choose another name, or add --overwrite.")
    if data and not int8:
        raise UserError("--data has no effect without --int8. Add that, or drop it.")
    if path.suffix != ".onnx" and (int8 or model.decisions.operating_point):
        needs = "--int8 is" if int8 else "This model has an operating point, which is"
        raise UserError(f"{needs} only for ONNX. Name the file {path.with_suffix('.onnx').name}.")
