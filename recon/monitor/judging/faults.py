"""What is wrong with a mesh, by its measures."""

from collections.abc import Iterator
from typing import NamedTuple

from recon.capture.capture import Capture
from recon.monitor.judging.evidence import Measures

DOUBTFUL_PX, _FAILED_PX = 2, 6  # the mean error that a measure implies
TOUCHING = 0.005  # less of a mesh than this at the bounds is a stray crumb
_WELL_CONFIRMED, UNCONFIRMED, NOTHING = 0.85, 0.5, 0.2
_ON_EDGES, _OFF_EDGES, _BY_CHANCE = 0.7, 0.5, 0.35
_WRONG_COLOURS = 0.28
_A_PART, _MUCH = 0.04, 0.25  # of what the cameras see
# n views round a cylinder leave a polygon of 2n sides, on average this times its width over n squared too large.
_POLYGON = 0.2


class Fault(NamedTuple):
    text: str
    is_fatal: bool = False


def faults_of(measures: Measures, capture: Capture) -> list[Fault]:
    """The fatal ones first."""
    if not measures.across_px:
        return [Fault("No camera sees the mesh.", True)]
    found = [
        *_of_shape(measures),
        *_of_extent(measures, capture),
        *_of_support(measures, len(capture), capture.masks is not None),
    ]
    return sorted(found, key=lambda fault: not fault.is_fatal)


def _of_shape(measures: Measures) -> Iterator[Fault]:
    # Each witness fails on some right mesh: depths on a plain one, colours on fine print, edges on white before white.
    has_wrong_colours, edges = measures.colour_error > _WRONG_COLOURS, measures.on_edges
    is_fatal = has_wrong_colours and edges < (_ON_EDGES if measures.confirmed < NOTHING else _OFF_EDGES)
    is_doubtful = edges < _BY_CHANCE or (has_wrong_colours and measures.confirmed < UNCONFIRMED)
    if measures.confirmed < _WELL_CONFIRMED and (is_fatal or is_doubtful):
        yield Fault(
            f"The mesh does not explain the photos: {edges:.0%} of its outline lies on their edges, their texture "
            f"confirms {measures.confirmed:.0%} of it, and its colours miss by {measures.colour_error:.0%} of their "
            "contrast.",
            is_fatal,
        )
    # A reflection also matches at another depth, but then less is confirmed, and the colours fit.
    least = _A_PART if measures.confirmed < _WELL_CONFIRMED else _A_PART / 2
    if measures.contradicted > least and measures.depth_miss_px >= DOUBTFUL_PX:
        yield Fault(
            f"The photos place {measures.contradicted:.0%} of the surface at another depth, about "
            f"{measures.depth_miss_px / measures.contradicted:.0f} pixel widths away.",
            measures.depth_miss_px >= _FAILED_PX and has_wrong_colours,
        )
    if measures.blotched > _A_PART:
        yield Fault(f"On {measures.blotched:.0%} of the surface the colours do not fit, as where a hollow is filled.")
    if measures.lens_miss_px >= DOUBTFUL_PX:
        yield Fault(
            f"Another lens fits the photos better, and would move the surface by {measures.lens_miss_px:.0f} pixel "
            "widths.",
            measures.lens_miss_px >= _FAILED_PX,
        )


def _of_extent(measures: Measures, capture: Capture) -> Iterator[Fault]:
    share, error = max(measures.left_out, measures.added), measures.outline_miss_px / 2
    if share > _A_PART or error >= DOUBTFUL_PX:
        text = f"The mesh leaves out {share:.0%} of what the masks show."
        if measures.added > measures.left_out:
            text = f"{share:.0%} of the mesh lies outside the masks."
        yield Fault(text, share > _MUCH or error >= _FAILED_PX)
    # A wall or a trunk runs into any bounds, so a touch alone is a fault only where they were made smaller.
    is_narrowed = capture.settings is not None and capture.settings.sphere_scale < 1
    if measures.cut > _A_PART or (measures.at_bounds >= TOUCHING and (is_narrowed or measures.left_out >= TOUCHING)):
        yield Fault(f"The bounds cut the mesh: {measures.at_bounds:.0%} of it lies on them.", measures.cut > _MUCH)


def _hull_error_px(measures: Measures, views: int) -> float:
    """How far outlines alone leave the surface open, where no texture confirms it."""
    return _POLYGON * measures.across_px * (1 - measures.confirmed) / views**2


def _of_support(measures: Measures, views: int, has_masks: bool) -> Iterator[Fault]:
    text = f"The photos' texture confirms only {measures.confirmed:.0%} of the surface"
    if not has_masks and measures.confirmed < UNCONFIRMED:
        yield Fault(f"{text}, and there are no outlines to place the rest.", measures.confirmed < NOTHING)
    elif (error := _hull_error_px(measures, views)) >= DOUBTFUL_PX:
        yield Fault(f"{text}, and {views} outlines leave the rest open.", error >= _FAILED_PX)
