"""Training's curves, laid out for the report's SVG."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from recon.monitor.events import Curves

# The PSNR of training's batches is left to TensorBoard: it would contradict that of the finished model.
_TITLES = {
    "Loss/loss": "Loss",
    "Statistics/patch_correlation": "Correlation between photos",
    "Statistics/rays_per_second": "Speed, in rays a second",
}
_MOST_POINTS, _MOST_INTERVALS = 300, 4

Ticks = list[tuple[float, str]]  # each one's place along its axis, from 0 to 1, and its label


@dataclass(frozen=True)
class Chart:
    title: str
    points: list[tuple[float, float]]  # from 0 to 1, rightward and upward
    step_ticks: Ticks
    value_ticks: Ticks


def charts_of(curves: Curves) -> list[Chart]:
    """Returns those that have two points or more."""
    rows = {tag: [(step, row[tag]) for step, row in curves.items() if tag in row] for tag in _TITLES}
    return [_chart(_TITLES[tag], *np.array(own).T) for tag, own in rows.items() if len(own) > 1]


def round_numbers(least: float, most: float, finest: float = 0.0) -> Float[np.ndarray, " ticks"]:
    """Returns a few multiples of 1, 2 or 5 times a power of ten, evenly spaced, that enclose a range."""
    rough = max((most - least or abs(most) or 1) / _MOST_INTERVALS, finest)
    power = 10.0 ** math.floor(math.log10(rough))
    spacing = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first = math.floor(least / spacing)
    return spacing * np.arange(first, max(math.ceil(most / spacing), first + 1) + 1)


def _chart(title: str, steps: Float[np.ndarray, " points"], values: Float[np.ndarray, " points"]) -> Chart:
    across, up = round_numbers(0, steps.max(), finest=1), round_numbers(values.min(), values.max())
    places = np.column_stack([steps / across[-1], (values - up[0]) / np.ptp(up)])
    kept = np.linspace(0, len(steps) - 1, min(len(steps), _MOST_POINTS)).round().astype(int)
    return Chart(title, list(map(tuple, places[kept].tolist())), _ticks(across), _ticks(up))


def _ticks(numbers: Float[np.ndarray, " ticks"]) -> Ticks:
    unit, suffix = next((pair for pair in ((1e6, "M"), (1e3, "k")) if numbers[1] - numbers[0] >= pair[0]), (1, ""))
    labels = [f"{number / unit:g}{suffix}" if number else "0" for number in numbers]
    return list(zip(np.linspace(0, 1, len(numbers)).tolist(), labels, strict=True))
