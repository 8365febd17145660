"""Augmentation, written once in JAX: it runs inside the train step, for resident and streamed images alike."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, UInt8

from vitlt.data.augment import crops, erase, randaugment
from vitlt.data.preprocess import InputSpec
from vitlt.system import backend


@dataclass(frozen=True)
class AugmentSpec:
    crop: str = "none"
    pad: int = 4
    min_area: float = 0.08
    interpolation: str = "bicubic"
    flip: bool = False
    randaugment: int = 0
    magnitude: float = 9.0
    erase: float = 0.0
    mixup: float = 0.0
    cutmix: float = 0.0

    def weakened(self, share: float) -> "AugmentSpec":
        strengths = {name: share * getattr(self, name) for name in ("magnitude", "erase", "mixup", "cutmix")}
        return replace(self, **strengths)


def augment(
    keys: Array,
    images: UInt8[Array, "batch side side 3"],
    shapes: Int[Array, "batch 2"] | None,
    spec: AugmentSpec,
    inputs: InputSpec,
) -> Float[Array, "batch size size 3"]:
    """Normalised training images, each from its own key.

    `shapes` are the heights and widths that the images had before they were stored as squares. It is None when
    the reader has already made the resized crop.
    """

    def one(key: Array, image: Array, shape: Array | None) -> Array:
        crop_key, flip_key, ops_key, erase_key = jax.random.split(key, 4)
        if spec.crop == "resized" and shape is not None:
            image = crops.resized_crop(crop_key, image, shape, inputs.size, spec.min_area, spec.interpolation)
        else:
            image = crops.resize(image, inputs.size, spec.interpolation)
        if spec.crop == "pad":
            image = crops.padded_crop(crop_key, image, spec.pad)
        if spec.flip:
            image = jnp.where(jax.random.bernoulli(flip_key), image[:, ::-1], image)
        if spec.randaugment:
            image = randaugment.randaugment(ops_key, image, spec.randaugment, spec.magnitude)
        image = normalise(image, inputs)
        return erase.random_erase(erase_key, image, spec.erase) if spec.erase else image

    if spec.randaugment or spec.erase:
        return backend.map_branching(one, keys, images, shapes)
    return jax.vmap(one)(keys, images, shapes)


def normalise(images: Array, inputs: InputSpec) -> Array:
    return (images.astype(jnp.float32) / 255 - jnp.array(inputs.mean)) / jnp.array(inputs.std)


def for_evaluation(images: UInt8[Array, "batch side side 3"], inputs: InputSpec) -> Float[Array, "batch size size 3"]:
    """Small stored images are enlarged here, as `preprocess.fit` would on the host, to keep them small in memory."""
    if images.shape[1] != inputs.size:
        images = jax.vmap(lambda image: crops.centre_crop(image, inputs.resize_to, inputs.size))(images)
    return normalise(images, inputs)
