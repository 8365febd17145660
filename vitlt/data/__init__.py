"""Data sets. A source only lists images and labels; subsetting, splitting and sampling are written once."""
