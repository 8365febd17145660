"""Runs one network on batches of images, on JAX or, where that is faster, on onnxruntime."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from vitlt.config.models import MODELS, vit_shape
from vitlt.errors import UserError
from vitlt.runs.trained import Member

FEW = 8  # images, for which starting quickly matters more than running quickly
_SMALLEST_FOR_ONNX = 96  # smaller images are faster in batches


class Engine(Protocol):
    batch_size: int

    def run(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, ...]]:
        """Features and logits for each batch of uint8 images."""


class JaxEngine:
    def __init__(self, member: Member, classes: int) -> None:
        from vitlt.evaluation import outputs
        from vitlt.system import backend, sharding

        backend.tune_process()
        self.member, self.model = member, member.model(classes)
        self.batch_size = outputs.batch_size_for(member.inputs)
        self.variables = sharding.replicate(member.variables)

    def run(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, ...]]:
        from vitlt.evaluation import outputs

        return outputs.outputs(self.model, self.member.inputs, self.variables, batches, self.member.mirror)


def require_onnx(purpose: str) -> None:
    if not _has_onnx():
        raise UserError(f"{purpose} needs vitlt's onnx extra. Install it, or: pip install jax2onnx")


def _has_onnx() -> bool:
    return all(map(find_spec, ("jax2onnx", "onnx", "onnxruntime")))


def _is_plain(member: Member) -> bool:
    return member.spec.name in MODELS and member.spec.head == "linear" and not member.spec.options


def check_int8(members: Iterable[Member]) -> None:
    require_onnx("--int8")
    if not all(_is_plain(member) and vit_shape(member.spec.name) for member in members):
        raise UserError("Here --int8 is for built-in ViTs with a linear head. Drop it, or use `vitlt export --int8`.")


def engine_for(member: Member, classes: int = 1, *, few: bool = False, int8: bool = False) -> Engine:
    suits = _is_plain(member) and member.inputs.size >= _SMALLEST_FOR_ONNX and _has_onnx()
    if int8 or (suits and ((few and not _may_have_accelerator()) or _jax_has_only_float32(member))):
        from vitlt.inference.onnx_engine import OnnxEngine

        return OnnxEngine(member, few, int8)
    return JaxEngine(member, classes)


def _may_have_accelerator() -> bool:
    """Known without importing JAX, which takes most of a second."""
    return any(map(find_spec, ("jax_plugins", "libtpu")))


def _jax_has_only_float32(member: Member) -> bool:
    from vitlt.system import backend

    return backend.on_cpu() and not backend.use_half(member.precision)
