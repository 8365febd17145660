"""The cheapest model to compile and save. The runs in format_1.tar.xz hold this file's digest, so it never changes."""

import flax.linen as nn

from vitlt.config import build, register_model
from vitlt.models import Classifier


class Flatten(nn.Module):
    def __call__(self, images, training):
        return images[..., 0].reshape(images.shape[0], -1)


class Hidden(nn.Module):
    @nn.compact
    def __call__(self, x, training, keys):
        return nn.relu(nn.Dense(8)(x))


@register_model("mlp", recipe="vit_xs")
def mlp(classes):
    return Classifier(embed=Flatten(), backbone=Hidden(), head=nn.Dense(classes))


def get_config(words=""):
    config = build(f"{words},augment.mixup=0,optim.lr=0.01", source="digits", model="mlp", rho=10)
    config.deterministic, config.precision = True, "float32"
    if "epochs=" not in words:
        config.epochs = 5
    return config
