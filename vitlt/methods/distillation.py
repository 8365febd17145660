"""Learning a teacher's hard labels for the very images that the student sees."""

import jax.numpy as jnp

from vitlt.methods.losses import cross_entropy
from vitlt.methods.objective import Batch, OfLogits, Totals, Wrapper


def _taught(batch: Batch, share: float) -> Totals:
    assert batch.teacher_labels is not None
    labels = batch.teacher_labels[:, None]
    taught = batch.replace(labels=labels, shares=jnp.full(labels.shape, share))
    terms, weight = OfLogits(cross_entropy, parent=None).totals(taught)
    return {"teacher": terms["loss"]}, weight


def _renamed(terms: dict[str, jnp.ndarray]) -> dict[str, jnp.ndarray]:
    return {"labels" if name == "loss" else name: total for name, total in terms.items()}


class Distillation(Wrapper):
    """The student's one head learns both kinds of label (Touvron et al., 2021)."""

    share: float

    def totals(self, batch: Batch) -> Totals:
        terms, weight = self.inner.totals(batch.replace(shares=(1 - self.share) * batch.shares))
        taught, taught_weight = _taught(batch, self.share)
        return _renamed(terms) | taught, weight + taught_weight


class TokenDistillation(Wrapper):
    """DeiT-LT (Rangwani et al., 2024): a second head learns the teacher's labels, and only its loss is reweighted."""

    share: float
    splittable = False  # each of the two is a mean with its own divisor

    def totals(self, batch: Batch) -> Totals:
        unweighted = batch.replace(logits=tuple(batch.heads[0]), class_weights=jnp.ones_like(batch.class_weights))
        terms, weight = self.inner.totals(unweighted)
        taught, taught_weight = _taught(batch.replace(logits=tuple(batch.heads[1]), smoothing=0.0), 1.0)
        means = {name: (1 - self.share) * total / weight for name, total in _renamed(terms).items()}
        return means | {"teacher": self.share * taught["teacher"] / taught_weight}, jnp.ones(())
