"""scikit-learn's handwritten digits, made long-tailed. No download, and under a minute on a laptop.

vitlt train --config=digits_lt:drw
"""

from ml_collections import ConfigDict

from vitlt.config import build


def get_config(words: str = "") -> ConfigDict:
    config = build(words, source="digits", model="vit_xs", rho=100)
    config.machine.evaluations = 10
    return config
