"""Weights under timm's names and in PyTorch's layouts. One mapping serves both import and export."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from PIL import Image

from vitlt.config.models import vit_shape
from vitlt.errors import UserError, itemise
from vitlt.models import Variables

_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_PATCHES = "patch_embed.proj.weight"


def _timm_name(path: tuple[str, ...], model: str) -> str:
    _, component, *modules, leaf = path
    if component == "head":
        modules = ["head" if vit_shape(model) else "fc"]
    name = ".".join([*modules, _LEAVES.get(leaf, leaf)])
    return re.sub(r"_(\d)", r".\1", name).replace("patch_embed", "patch_embed.proj")


def _torch_axes(path: tuple[str, ...], ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if path[-1] != "kernel" else (3, 2, 0, 1) if ndim == 4 else (1, 0)


def to_timm(variables: Variables, model: str) -> dict[str, np.ndarray]:
    tensors = {}
    for path, value in flatten_dict(variables).items():
        name, value = _timm_name(path, model), np.asarray(value)
        if name == _PATCHES:
            patch = math.isqrt(len(value) // 3)
            value = value.reshape(patch, patch, 3, -1)
        tensors[name] = np.ascontiguousarray(value.transpose(_torch_axes(path, value.ndim)))
    return tensors


def from_timm(tensors: Mapping[str, np.ndarray], like: Variables, model: str, *, with_head: bool) -> Variables:
    """`like` with its values replaced. Positions are resized when the resolution differs.

    `with_head` takes the weights' head too, if they have one for as many classes. Every other tensor must be used.
    """
    head = "head." if vit_shape(model) else "fc."
    with_head = with_head and np.shape(tensors.get(f"{head}bias", np.zeros(0))) == like["params"]["head"]["bias"].shape
    unused = {name for name in tensors if not name.startswith(head) and not name.endswith(".num_batches_tracked")}
    loaded = flatten_dict(like, keep_empty_nodes=True)
    for path, target in flatten_dict(like).items():
        if path[1] == "head" and not with_head:
            continue
        name = _timm_name(path, model)
        if name not in tensors:
            raise UserError(
                f"The weights have no '{name}', so they are not those of timm's {model}. Check the model word."
            )
        value = tensors[name].astype(np.float32)
        value = value.transpose(np.argsort(_torch_axes(path, value.ndim)).tolist())
        if name == _PATCHES:
            value = value.reshape(-1, value.shape[-1])
        elif name == "pos_embed" and value.shape[1] != target.shape[1]:
            value = _resize_positions(value, math.isqrt(target.shape[1] - 1))
        if value.shape != target.shape:
            raise UserError(
                f"The weights' '{name}' has shape {value.shape}, not {model}'s {target.shape}. Check the model word."
            )
        loaded[path] = value
        unused.discard(name)
    if unused:
        raise UserError(itemise(f"{model} has no use for these weights; check the model word", sorted(unused), 5))
    return unflatten_dict(loaded)


def _resize_positions(positions: np.ndarray, side: int) -> np.ndarray:
    """Pillow's bicubic filter is the antialiased one that timm uses."""
    old = math.isqrt(positions.shape[1] - 1)
    if old**2 + 1 != positions.shape[1]:
        raise UserError("The weights have a distillation token, which vitlt's ViTs lack. Use undistilled ones.")
    planes = positions[0, 1:].T.reshape(-1, old, old)
    resized = np.array([Image.fromarray(plane).resize((side, side), Image.Resampling.BICUBIC) for plane in planes])
    return np.concatenate([positions[:, :1], resized.reshape(len(planes), -1).T[None]], axis=1)


def read_weights(source: str) -> dict[str, np.ndarray]:
    """From a safetensors file, or a Hugging Face repository such as `timm/resnet50.a1_in1k`."""
    path = Path(source).expanduser()
    if not path.is_file():
        if path.suffix in (".safetensors", ".pth", ".pt", ".bin") or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
            raise UserError(f"There is no weights file {source}. Give a .safetensors file or a Hugging Face name.")
        path = _download(source)
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise UserError(
            f"{path} is not a readable safetensors file ({error}). Pickled weights are never loaded."
        ) from None


def _download(repository: str) -> Path:
    import huggingface_hub  # slow to import
    from huggingface_hub import constants

    # Some mirrors are set up with a timeout of decades, which overflows in httpcore2 2.19.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, "model.safetensors")
        )
    except huggingface_hub.errors.HFValidationError:
        raise UserError(
            f"{repository} is neither a file nor a Hugging Face name, such as timm/resnet50.a1_in1k."
        ) from None
    except Exception as error:  # the hub and its HTTP client raise many kinds
        raise UserError(
            f"Cannot fetch {repository} from Hugging Face ({type(error).__name__}). Check the name and the connection, "
            "or give a local file with --config.model.pretrained=FILE (for `vitlt fit`, --weights)."
        ) from None
