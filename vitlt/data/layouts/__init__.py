"""The ways in which people lay labelled images out. `data/custom.py` chooses between them."""
