"""The shape that every model has: three components, which phases freeze or slow by name."""

from collections.abc import Collection

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Key

from vitlt.models.pooling import summarise


class Classifier(nn.Module):
    """`embed(images, training)`, then `backbone(x, training, keys)`, then `head(features)`.

    `training` names the components that use and update batch statistics. `keys` has a random key for each
    image, so drop path is the same however a batch is split; it is None in evaluation.

    With `depths` the features are statistics of those blocks' outputs, and the backbone's own pooling is not used.
    """

    embed: nn.Module
    backbone: nn.Module
    head: nn.Module
    depths: tuple[int, ...] = ()

    def maps(self, images: Float[Array, "batch h w 3"], span: range) -> list[Array]:
        """The tokens after each of a span of blocks, or the feature maps after each of a ResNet's stages."""
        return self.backbone.through(self.embed(images, False), range(span.stop))[span.start :]

    def features(
        self,
        images: Float[Array, "batch h w 3"],
        training: Collection[str] = (),
        keys: Key[Array, " batch"] | None = None,
    ) -> Float[Array, "batch width"]:
        x = self.embed(images, "embed" in training)
        if self.depths:
            maps = self.backbone.through(x, range(max(self.depths) + 1), "backbone" in training, keys)
            return jnp.concatenate([summarise(*self.backbone.readout(maps[depth])) for depth in self.depths], 1)
        return self.backbone(x, "backbone" in training, keys).astype(jnp.float32)

    def outputs(self, images: Float[Array, "batch h w 3"], mirror: bool = False) -> tuple[Array, Array]:
        """Features and logits, in evaluation. A backbone that has no head yet gives no logits."""
        features = self.features(images)
        if mirror:
            features = (features + self.features(images[:, :, ::-1])) / 2
        return features, self.head(features) if "head" in self.variables["params"] else features[:, :0]

    def __call__(
        self,
        images: Float[Array, "batch h w 3"],
        training: Collection[str] = (),
        keys: Key[Array, " batch"] | None = None,
    ) -> Float[Array, "batch classes"]:
        return self.head(self.features(images, training, keys))
