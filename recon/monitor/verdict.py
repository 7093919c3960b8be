"""Whether a result explains its photos, and what would make the next capture better."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from recon.capture.capture import Capture
from recon.metrics.images import psnr
from recon.monitor.coverage import Coverage
from recon.monitor.events import Curves
from recon.training.pictures import Comparison

_CORRELATION = "Statistics/patch_correlation"
_LAST_POINTS = 5  # of its curve, averaged
# A plain, glossy object reconstructs well at a correlation of 0.2, so a failure needs the colours to be wrong too.
_NO_CORRELATION, _WEAK_CORRELATION, _UNEXPLAINED = 0.12, 0.4, 0.5
_FEW_PHOTOS, _FEW_PIXELS, _WIDE_GAP_DEGREES, _ONE_HEIGHT_DEGREES, _LITTLE_SEEN = 20, 300, 75, 15, 0.85


@dataclass(frozen=True)
class Agreement:
    """Between the model and the photos that it was trained on, over the object's pixels."""

    psnr: float
    explained: float  # the share of the photos' variance that the renders account for
    correlation: float | None  # of surface patches between photos; None before any step, and for the baselines

    @classmethod
    def of(cls, comparisons: Iterable[Comparison], curves: Curves) -> "Agreement":
        views = [view for view in comparisons if (view.mask > 127).any()]
        scores = [psnr(view.render, view.photo, view.mask) for view in views]
        variance = sum((view.photo[view.mask > 127] / 255).var(0).mean() for view in views)
        explained = 1 - sum(10 ** (-score / 10) for score in scores) / variance if variance else 0.0
        last = [values[_CORRELATION] for values in curves.values() if _CORRELATION in values][-_LAST_POINTS:]
        return cls(fmean(scores or [0]), round(float(explained), 3), round(fmean(last), 3) if last else None)

    @property
    def failure(self) -> str | None:
        if self.correlation is None or self.correlation >= _NO_CORRELATION or self.explained >= _UNEXPLAINED:
            return None
        return (
            f"The result does not explain the photos: on its surface they correlate by only {self.correlation:.2f}, "
            f"and its renders reach {self.psnr:.1f} dB. Likely causes: cameras that do not belong to the photos, an "
            "object that moved or turned without masks, a mirror-like or transparent object, or bounds that miss it."
        )


def budget_advice(steps: int) -> str:
    return (
        f"The time budget left {steps} training steps, far fewer than planned, so the mesh is rough. "
        "Train on with --is_continue and no --time_budget."
    )


def advice(agreement: Agreement, coverage: Coverage | None, capture: Capture) -> list[str]:
    notes = []
    if len(capture) < _FEW_PHOTOS:
        notes.append(f"There are only {len(capture)} photos. Take 40 or more, about 15 degrees apart.")
    if agreement.correlation is not None and agreement.correlation < _WEAK_CORRELATION:
        notes.append(
            "The photos show little detail in common, so the surface rests on outlines and shading, and fine relief "
            "may be smoothed. If the object has a fine texture, take sharper photos; if not, chalk spray gives it one."
        )
    return notes + ([] if coverage is None else _about_cameras(coverage))


def _about_cameras(coverage: Coverage) -> list[str]:
    notes, placement = [], coverage.placement
    if (pixels := (placement.upper - placement.lower).max() / placement.cameras.footprint) < _FEW_PIXELS:
        notes.append(f"The object is only about {pixels:.0f} pixels across. Move closer, so that it fills the frame.")
    if coverage.widest_gap > _WIDE_GAP_DEGREES:
        notes.append(
            f"No photo was taken along {coverage.widest_gap:.0f} degrees of the way round. Go all the way round."
        )
    if np.ptp(coverage.bearings[1]) < _ONE_HEIGHT_DEGREES:
        notes.append("All photos were taken from one height. Add a round from higher up, and one from low down.")
    if coverage.seen_share < _LITTLE_SEEN:
        notes.append(
            f"{1 - coverage.seen_share:.0%} of the surface was not seen by two cameras, and is a guess. "
            "Add photos of the parts that the report marks as missed."
        )
    return notes
