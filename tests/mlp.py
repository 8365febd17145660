"""The model that compiles fastest. Apart from tiny.py, which is run afresh for each config, so that runs share it."""

import flax.linen as nn


class Embed(nn.Module):
    @nn.compact
    def __call__(self, images, training):
        return nn.Dense(16)(images.reshape(images.shape[0], -1))


class Hidden(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x, training, keys):
        return nn.relu(nn.Dense(self.width)(x))
