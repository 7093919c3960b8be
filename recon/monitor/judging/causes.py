"""Why a mesh is wrong, and what to do about it."""

from collections.abc import Iterator
from typing import NamedTuple

from recon.capture.settings import CaptureSettings
from recon.monitor.judging.evidence import Evidence
from recon.monitor.judging.faults import DOUBTFUL_PX, NOTHING, TOUCHING, UNCONFIRMED

PLAIN_GRAIN = 2.5  # grey levels; under this, little is left beside a photo's noise

_FEW_PHOTOS = 10
_BROKEN_ORDER = 0.4  # times as often as others do photos from before and after a move match
_OFF_EDGES = 0.45
_WIDE_GAP = 0.6  # pixels; rounding leaves a third of this between exact masks
_NOTABLE_ZOOM = 0.02
_POSE_ANEW = "have the cameras found from the photos with --set dataset.format=photos."


class Cause(NamedTuple):
    name: str
    text: str


def cause_in_input(evidence: Evidence) -> Cause | None:
    """One that more training would not mend."""
    return next(_in_input(evidence), None)


def _in_input(evidence: Evidence) -> Iterator[Cause]:
    """The surest first."""
    capture, measures = evidence.capture, evidence.measures
    settings, is_few = capture.settings or CaptureSettings(), len(capture) < _FEW_PHOTOS
    if measures.lens_miss_px >= DOUBTFUL_PX:
        mistake = "its distortion is not what the cameras state"
        if abs(measures.lens_zoom - 1) > _NOTABLE_ZOOM:
            mistake = f"about {measures.lens_zoom:.2f} times the stated focal length fits"
        yield Cause("lens", f"The lens is wrong: {mistake}. Correct it, or {_POSE_ANEW}")
    ratio, first = evidence.break_in_order()
    if ratio < _BROKEN_ORDER and not is_few:
        yield Cause(
            "moved",
            f"The object seems to have moved between {capture.names[first - 1]} and {capture.names[first]}. Keep only "
            "the photos from before or after that, or take them again with the object still.",
        )
    if capture.masks is None:
        is_unmatched = measures.confirmed + measures.contradicted < NOTHING
        has_wrong_cameras = is_unmatched and not is_few and evidence.grain() > PLAIN_GRAIN
    else:
        if evidence.masks_on_edges() < _OFF_EDGES:
            yield Cause("masks", f"The masks do not follow the object's edges. {_about_masks(evidence)}")
        # Where texture confirms the mesh, the cameras are right whatever the masks say.
        has_wrong_cameras = (
            measures.confirmed < UNCONFIRMED and not capture.masks_found and evidence.masks_gap() > _WIDE_GAP
        )
    if has_wrong_cameras:
        yield Cause(
            "cameras", f"The cameras do not fit the photos. Check that each goes with its photo, or {_POSE_ANEW}"
        )
    if measures.at_bounds >= TOUCHING and (capture.masks is None or measures.left_out >= TOUCHING):
        yield Cause("bounds", f"The bounds are too tight. {wider_bounds(settings)}")
    if measures.left_out >= TOUCHING and evidence.is_cut_by_table():
        remedy = "Correct dataset.support." if settings.support else "Train with --set dataset.find_support=false."
        yield Cause("table", f"The table is placed too high, and cuts the object. {remedy}")


def wider_bounds(settings: CaptureSettings) -> str:
    scale = 1 if settings.sphere_scale < 1 else 1.5 * settings.sphere_scale
    return f"Train with --set dataset.sphere_scale={scale:.2g}."


def _about_masks(evidence: Evidence) -> str:
    if evidence.capture.masks_found:
        return (
            "Look at those that were found, in masks/. Give masks of your own, or for an object with texture train "
            "with --set dataset.find_object=false."
        )
    return "Correct them, or train with --no_masks to have them found."


def other_cause(evidence: Evidence, is_fully_shaped: bool) -> Cause:
    """Where the input is sound as far as can be told, and training ran its course."""
    capture, measures, is_plain = evidence.capture, evidence.measures, evidence.grain() < PLAIN_GRAIN
    if len(capture) < _FEW_PHOTOS:
        return Cause("few_photos", f"{len(capture)} photos are too few. Take 40 or more, about 15 degrees apart.")
    if capture.masks is None and is_plain:
        remedy = "Give masks."
        if capture.settings and not capture.settings.find_object:
            remedy = "Give masks, or train without dataset.find_object=false."
        return Cause("no_outlines", f"The object is too plain or shiny to be placed without its outlines. {remedy}")
    if capture.masks is not None and not is_fully_shaped and (is_plain or measures.blotched):
        return Cause(
            "shaping", "What has no texture was not shaped in full. Train with the default train.shaping_steps."
        )
    if capture.masks_found:
        return Cause("masks", f"The object's outlines may have misled training. {_about_masks(evidence)}")
    return Cause(
        "unknown",
        "No fault was found in the cameras, the masks or the bounds. Train with the default conf and settings, and "
        "add photos that look into any hollow. Mirrors and glass need a matt coat.",
    )
