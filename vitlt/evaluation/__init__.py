"""A model's outputs on many images, and scores from them."""
