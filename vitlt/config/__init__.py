"""Configs: their fields, words and checks. Nothing here imports JAX, so mistakes answer at once."""

from vitlt.config.checks import resolve
from vitlt.config.extending import register_loss, register_model, register_word
from vitlt.config.files import load_config
from vitlt.config.words import build

__all__ = ["build", "load_config", "register_loss", "register_model", "register_word", "resolve"]
