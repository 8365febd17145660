"""Configs: their fields, words and checks. Nothing here imports JAX, so mistakes answer at once."""

from vitlt.config.checks import resolve
from vitlt.config.files import load_config
from vitlt.config.registry import register_loss, register_model
from vitlt.config.words import build, register_word

__all__ = ["build", "load_config", "register_loss", "register_model", "register_word", "resolve"]
