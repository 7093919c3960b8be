"""Smoothing that does not shrink."""

import math

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate

from recon.geometry.vectors import Points
from recon.mesh.triangles import Shell, neighbour_means


def smoothed(shell: Shell, wavelength: float) -> Points:
    """The vertices of a closed mesh of even faces, with waves this long halved, and longer ones nearly whole.

    A wave of length w is multiplied by 2^-(wavelength / w)^4. The filter is a Chebyshev series in the matrix of
    neighbours' means, whose terms grow only with the wavelength, where steps of Taubin's filter grow with its square.
    """
    vertices, faces = shell
    means = neighbour_means(faces, len(vertices))
    squared_edge = np.square(vertices[faces[:, 0]] - vertices[faces[:, 1]]).sum(axis=1).mean()
    # Taking the neighbours' mean multiplies a wave of length w by about 1 - squared_edge * (pi / w)².
    sharpness = wavelength**2 / (np.pi**2 * squared_edge)
    degree = 8 + math.ceil(8 * math.sqrt(sharpness))
    weights = chebinterpolate(lambda gain: 2 ** -np.square(sharpness * (1 - gain)), degree)
    weights /= weights.sum()
    earlier, term = vertices, means @ vertices
    total = weights[0] * earlier + weights[1] * term
    for weight in weights[2:]:
        earlier, term = term, 2 * (means @ term) - earlier
        total += weight * term
    return total
