"""A pre-norm vision transformer with a class token, as in DeiT and DINOv2, under timm's names."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from vitlt.config.models import quick_stem_widths, stem_layers
from vitlt.models import kernels, quicknet
from vitlt.models.layers import Conv, Dense, layer_norm, small_normal, torch_uniform


class PatchEmbed(nn.Module):
    width: int
    patch: int
    stem: str
    half: bool
    dist_token: bool = False  # a second token, after the class token, for a teacher's labels

    @nn.compact
    def __call__(self, images: Float[Array, "batch h w 3"], training: bool) -> Float[Array, "batch tokens width"]:
        x = self._through_stem(images, training)
        batch, side = images.shape[0], images.shape[1] // self.patch
        patch = x.shape[1] // side
        patches = x.reshape(batch, side, patch, side, patch, -1).swapaxes(2, 3).reshape(batch, side**2, -1)
        tokens = Dense(self.width, self.half, torch_uniform, name="patch_embed")(patches)
        cls_token = self.param("cls_token", small_normal, (1, 1, self.width))
        pos_embed = self.param("pos_embed", small_normal, (1, 1 + side**2, self.width))
        x = jnp.concatenate([jnp.broadcast_to(cls_token, (batch, 1, self.width)), tokens], 1) + pos_embed
        if self.dist_token:
            token = jnp.broadcast_to(self.param("dist_token", small_normal, (1, 1, self.width)), x[:, :1].shape)
            x = jnp.concatenate([x[:, :1], token, x[:, 1:]], 1)
        return x

    @nn.nowrap
    def _through_stem(self, x: Array, training: bool) -> Array:
        """Muon takes the layers whose names begin with "hidden"."""
        if self.stem == "quick":
            stages = quicknet.Stages(quick_stem_widths(self.patch), self.half, name="hidden")
            return stages.through(quicknet.Whitening(name="whitening")(x, training), range(stages.depth), training)[-1]
        for i, (width, stride) in enumerate(stem_layers(self.stem, self.patch)):
            name = f"hidden{i}" if self.stem == "deep" and i else f"conv{i}"
            x = kernels.gelu(layer_norm(Conv(width, 3, stride, self.half, name=name)(x), f"norm{i}"))
        return x


class Attention(nn.Module):
    heads: int
    half: bool

    @nn.compact
    def __call__(self, x: Float[Array, "batch tokens width"], queries: int) -> Float[Array, "batch queries width"]:
        batch, tokens, width = x.shape
        qkv = Dense(3 * width, self.half, name="qkv")(x).reshape(batch, tokens, 3, self.heads, width // self.heads)
        q, k, v = jnp.unstack(qkv, axis=2)
        attended = kernels.attention(q[:, :queries], k, v)
        return Dense(width, self.half, name="proj")(attended.reshape(batch, queries, width))


class Mlp(nn.Module):
    ratio: int
    half: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        hidden = Dense(self.ratio * x.shape[-1], self.half, name="fc1")(x)
        return Dense(x.shape[-1], self.half, name="fc2")(kernels.gelu(hidden))


class LayerScale(nn.Module):
    initial: float | None

    @nn.compact
    def __call__(self, x: Array) -> Array:
        if self.initial is None:
            return x
        return x * self.param("gamma", nn.initializers.constant(self.initial), x.shape[-1:])


class Block(nn.Module):
    heads: int
    mlp_ratio: int
    half: bool
    layer_scale: float | None = None
    adapter: Callable[..., nn.Module] | None = None  # a branch beside the MLP

    @nn.compact
    def __call__(self, x: Array, path_scales: Float[Array, "2 batch 1 1"], queries: int) -> Array:
        """The block's output for the first `queries` tokens."""
        attended = Attention(self.heads, self.half, name="attn")(layer_norm(x, "norm1"), queries)
        x = x[:, :queries] + path_scales[0] * LayerScale(self.layer_scale, name="ls1")(attended)
        mixed = Mlp(self.mlp_ratio, self.half, name="mlp")(layer_norm(x, "norm2"))
        if self.adapter:
            mixed += self.adapter(name="adapter")(x)
        return x + path_scales[1] * LayerScale(self.layer_scale, name="ls2")(mixed)


class Encoder(nn.Module):
    depth: int
    heads: int
    mlp_ratio: int
    drop_path: float
    pool: str
    half: bool
    layer_scale: float | None = None
    adapter: Callable[..., nn.Module] | None = None
    dist_token: bool = False  # whose features follow the usual ones

    def __call__(self, x: Array, training: bool, keys: Array | None, start: int = 0) -> Float[Array, "batch width"]:
        """From the tokens that enter block `start`."""
        # When the head reads the class token alone, the last block computes no other.
        kept = 1 + self.dist_token if self.pool == "token" else None
        return self.pooled(self.through(x, range(start, self.depth), training, keys, kept)[-1])

    def pooled(self, x: Float[Array, "batch tokens width"]) -> Float[Array, "batch features"]:
        x = x[:, : 1 + self.dist_token] if self.pool == "token" else x
        if not self.dist_token:
            return self.normed(x.mean(1))
        usual = jnp.concatenate([x[:, :1], x[:, 2:]], 1).mean(1)
        return jnp.concatenate([self.normed(usual), self.normed(x[:, 1])], -1)

    @nn.compact
    def through(
        self, x: Array, span: range, training: bool = False, keys: Array | None = None, kept: int | None = None
    ) -> list[Float[Array, "batch tokens width"]]:
        """The tokens after each block of `span`, from those that enter its first. Its last gives the first `kept`."""
        scales, tokens = path_scales(keys, self.depth, self.drop_path), []
        for i in span:
            block = Block(self.heads, self.mlp_ratio, self.half, self.layer_scale, self.adapter, name=f"blocks_{i}")
            x = block(x, scales[i], kept if kept and i == span[-1] else x.shape[1])
            tokens.append(x)
        return tokens

    @nn.compact
    def normed(self, x: Array) -> Array:
        return layer_norm(x, "norm")

    def readout(self, tokens: Array) -> tuple[Array, Array]:
        """The class token and the patch tokens, after the final norm."""
        tokens = self.normed(tokens)
        return tokens[:, 0], tokens[:, 1 + self.dist_token :]


def path_scales(keys: Array | None, depth: int, drop_path: float) -> Float[Array, "depth 2 batch 1 1"]:
    """Stochastic depth: 0 for a dropped branch and 1 / keep for a kept one, dropping more in later blocks."""
    if keys is None or not drop_path:
        return jnp.ones((depth, 2, 1, 1, 1))
    keep = 1 - np.linspace(0, drop_path, depth, dtype=np.float32)[:, None]
    scales = jax.vmap(lambda key: jax.random.bernoulli(key, keep, (depth, 2)) / keep, out_axes=2)(keys)
    return scales[..., None, None]
