"""The learned model, and what can be asked of it: meshes, images and checkpoints."""
