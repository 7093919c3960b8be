"""A run in its folder: training with checkpoints, and what is made from them."""
