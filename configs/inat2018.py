"""iNaturalist 2018, on which a ResNet-50 is trained from scratch. It has not been run on the real data.

vitlt train --config=inat2018:drw --data_dir=~/inat2018
"""

from ml_collections import ConfigDict

from vitlt.config import build


def get_config(words: str = "") -> ConfigDict:
    config = build(words, source="inat2018", model="resnet50")
    config.data.loading = "stream"  # crops come from the full-size photographs
    return config
