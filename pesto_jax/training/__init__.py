"""The optimiser step, the loop around it, and checkpoints."""
