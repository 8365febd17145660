"""The run folder, its checkpoints, and what names and identifies a run."""
