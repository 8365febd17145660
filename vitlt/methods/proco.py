"""ProCo (Du et al., 2024): logit adjustment, and a contrastive loss against every class's whole distribution.

Each class's embeddings are taken to follow a von Mises-Fisher distribution on the sphere, so the expected similarity
to its images has a closed form, and a class needs no image in the batch.
"""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from vitlt.methods.losses import logit_adjusted
from vitlt.methods.objective import Batch, Objective
from vitlt.models.layers import Dense, torch_uniform

_HIDDEN, _WIDTH = 512, 128
_MOST_CONCENTRATION = 1e5


class ProCo(Objective):
    tau: float
    temperature: float
    contrast: float
    views = 3  # one for the classifier and two for the contrast

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, Array]:
        adjusted = partial(logit_adjusted, tau=self.tau)
        embeddings = self._projected(jnp.stack(batch.features))[1:]
        means = self._class_means(jax.lax.stop_gradient(embeddings), batch)
        contrasts = [batch.labelled(log_expected_similarity(z, means, self.temperature), adjusted) for z in embeddings]
        return {
            "classifier": batch.labelled(batch.logits[0], adjusted),
            "contrast": self.contrast * jnp.mean(jnp.stack(contrasts), 0),
        }

    def _projected(self, features: Array) -> Float[Array, "views batch width"]:
        hidden = jax.nn.standardize(Dense(_HIDDEN, kernel_init=torch_uniform, name="fc1")(features), axis=(0, 1))
        # Batch norm, with no running statistics since only training uses the projection.
        hidden = hidden * self.param("scale", nn.initializers.ones, (_HIDDEN,))
        hidden = nn.relu(hidden + self.param("bias", nn.initializers.zeros, (_HIDDEN,)))
        z = Dense(_WIDTH, kernel_init=torch_uniform, name="fc2")(hidden)
        return z * jax.lax.rsqrt(jnp.square(z).sum(-1, keepdims=True) + 1e-12)

    def _class_means(self, embeddings: Array, batch: Batch) -> Float[Array, "classes width"]:
        """Over the last epoch and this one so far. A last column of ones counts the images."""
        rows = jnp.pad(embeddings.mean(0), ((0, 0), (0, 1)), constant_values=1)
        sums = self.remembered("sums", jnp.zeros((2, len(batch.counts), _WIDTH + 1)))
        new_epoch = batch.step % batch.steps_per_epoch == 0
        last, current = jnp.where(new_epoch, jnp.stack([sums.value[1], 0 * sums.value[1]]), sums.value)
        current += jnp.matmul(batch.memberships.T, rows, precision="highest")
        sums.value = jnp.stack([last, current])
        return (last + current)[:, :-1] / jnp.maximum((last + current)[:, -1:], 1e-12)


def log_expected_similarity(
    z: Float[Array, "batch width"], means: Float[Array, "classes width"], temperature: float
) -> Float[Array, "batch classes"]:
    """log E exp(z . x / temperature), for unit vectors x from the von Mises-Fisher distribution with each mean.

    That is f(|kappa mu + z / temperature|) - f(kappa), where f(k) = log I_v(k) - v log k. Debye's expansion of the
    Bessel function I gives f in terms of s = sqrt(v^2 + k^2), and the difference is taken term by term, since each
    side alone is too large for float32.
    """
    width, length = z.shape[-1], jnp.linalg.norm(means, axis=1)
    kappa = jnp.minimum(width * length / jnp.maximum(1 - length**2, 1e-12), _MOST_CONCENTRATION)
    cosines = z @ (means / jnp.maximum(length, 1e-12)[:, None]).T
    order, added = width / 2 - 1, 2 * kappa * cosines / temperature + temperature**-2
    s = jnp.sqrt(order**2 + kappa**2)
    rise = added / (s + jnp.sqrt(s**2 + added))

    def correction(s: Array) -> Array:
        return (3 - 5 * (order / s) ** 2) / (24 * s)

    leading = rise - order * jnp.log1p(rise / (order + s)) - jnp.log1p(rise / s) / 2
    return leading + correction(s + rise) - correction(s)
