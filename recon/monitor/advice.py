"""How well a model fits its photos, and what would make the next capture better."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from recon.capture.settings import CaptureSettings
from recon.metrics.images import psnr
from recon.model.pictures import Comparison
from recon.monitor.coverage import Coverage
from recon.monitor.events import Curves
from recon.monitor.judging.causes import wider_bounds
from recon.monitor.judging.evidence import Evidence
from recon.monitor.judging.faults import TOUCHING

_CORRELATION = "Statistics/patch_correlation"
_LAST_POINTS = 5  # of its curve, averaged
_LITTLE_TEXTURE = 0.6  # of the surface is confirmed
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


def advice(evidence: Evidence, coverage: Coverage | None, cause: str | None) -> list[str]:
    """Beside the verdict's own remedy, which is for `cause`."""
    notes, capture, measures = [], evidence.capture, evidence.measures
    if len(capture) < _FEW_PHOTOS and cause != "few_photos":
        notes.append(f"There are only {len(capture)} photos. Take 40 or more, about 15 degrees apart.")
    if measures.at_bounds >= TOUCHING and cause is None:
        remedy = wider_bounds(capture.settings or CaptureSettings())
        notes.append(f"The mesh reaches its bounds, and is cut there. Is part of the object missing? {remedy}")
    if measures.confirmed < _LITTLE_TEXTURE and cause is None:
        notes.append(
            "The photos show little texture in common, so the surface rests on outlines and shading, and fine relief "
            "may be smoothed. If the object has a fine grain, sharper photos from nearer would show it."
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
