"""One run: its plan, its state, its step and its loop."""
