"""The sines and cosines of positional encodings, as the look-up kernel's sinusoids."""

from recon.kernels.lookup_plan import Sinusoid


def sine_cosine(periods: float, phase: float = 0) -> tuple[Sinusoid, Sinusoid]:
    """With `periods` over [-1, 1], and `phase` turns at -1."""
    return Sinusoid(periods / 2, (periods / 2 + phase) % 1), Sinusoid(periods / 2, (periods / 2 + phase + 0.25) % 1)


def octave(number: int) -> tuple[Sinusoid, Sinusoid]:
    """The sine and cosine of 2^number pi t, where t runs from 0 to 1 as x runs from -1 to 1."""
    return sine_cosine(2.0**number / 2)


def cell_sinusoids(resolution: int, periods: float) -> tuple[Sinusoid, Sinusoid]:
    """With `periods` in each cell of a table's axis, starting at its nodes."""
    return sine_cosine(periods * (resolution - 1), periods / 2)
