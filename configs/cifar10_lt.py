"""Long-tailed CIFAR-10. The paper reports 55.6% for the first command and 75.7% for the second.

vitlt train --config=cifar10_lt:deit_t,drw240
vitlt train --config=cifar10_lt:resnet32,drw
"""

from ml_collections import ConfigDict

from vitlt.config import build


def get_config(words: str = "") -> ConfigDict:
    return build(words, source="cifar10", model="deit_t", rho=100)
