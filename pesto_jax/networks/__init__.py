"""Flax modules that take a packed batch to logits."""
