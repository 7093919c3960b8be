"""The same routines on an NVIDIA GPU. Numba's CUDA target is imported only when a kernel is launched there."""
