"""Long-tailed CIFAR-100. The paper reports 30.2% for the first command and 41.5% for the second.

vitlt train --config=cifar100_lt:deit_t,drw240
vitlt train --config=cifar100_lt:resnet32,drw
"""

from ml_collections import ConfigDict

from vitlt.config import build


def get_config(words: str = "") -> ConfigDict:
    return build(words, source="cifar100", model="deit_t", rho=100)
