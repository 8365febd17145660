"""Places-LT, on which a ResNet-152 pretrained on ImageNet is fine-tuned. It has not been run on the real data.

vitlt train --config=places_lt:la,epochs=30 --data_dir=~/places365_standard
"""

from ml_collections import ConfigDict

from vitlt.config import build


def get_config(words: str = "") -> ConfigDict:
    config = build(f"pretrained,{words}", source="places_lt", model="resnet152")
    config.data.loading = "stream"  # crops come from the full-size photographs
    return config
