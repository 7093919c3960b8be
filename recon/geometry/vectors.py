"""Arrays of vectors in space."""

import numpy as np
from jaxtyping import Float

Points = Float[np.ndarray, "points 3"]
Vectors = Float[np.ndarray, "n 3"]


def unit(vectors: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
    """A zero vector stays zero."""
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors)), 1e-30)[..., None]
