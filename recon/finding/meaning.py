"""What a case's masks mean. Tools agree on their names and folders, but not on that."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Bool, Int

from recon.capture.masks import Masks
from recon.capture.photos import evenly
from recon.capture.settings import CaptureSettings
from recon.finding.checks import edginess
from recon.finding.hull import Grid, Hull, Votes, hull_of
from recon.finding.shots import Region, Shot, depth_in, overlap, rim
from recon.geometry.bounds import Sphere, focus, framed
from recon.geometry.planes import heights
from recon.geometry.vectors import Vectors
from recon.placing.subject import Surroundings
from recon.placing.support import Support, find_support
from recon.placing.survey import Cloud, Survey

# What they mark, once read with the likelier object white.
Meaning = Literal[
    "outline",  # the object
    "loose",  # a region round it, unless no closer outline is found
    "usable",  # the pixels to use
    "ignored",  # the pixels to ignore
    "around",  # the pixels to use, which hold all of the object, as a mask of the sky does
    "beside",  # the pixels to ignore, which hide none of it
]
Counts = Int[np.ndarray, " points"]
_GLANCE = (96, 96)
_MIDDLE = np.s_[32:64, 32:64]
_MOST_SHARE = 0.8  # of a photo that an object fills
_LEAST_EDGINESS = 1.5  # true masks have 2.5 or more, and those that are a few pixels off about 1
_LEAST_SOLIDITY = 0.95
_FEWEST_POINTS, _MOST_STRAYS = 30, 0.15


def meaning_of(survey: Survey, cloud: Cloud, is_inverted: bool, settings: CaptureSettings) -> Meaning:
    assert survey.masks
    if settings.mask_meaning == "ignore":
        return "ignored" if is_inverted and settings.mask_object == "auto" else "usable"
    if settings.mask_meaning != "auto":
        return settings.mask_meaning
    marks = np.stack([cv2.resize(mask, _GLANCE, interpolation=cv2.INTER_AREA) > 127 for mask in survey.masks])
    # Close-ups do not count, which the object may fill.
    share, edge = np.quantile([(mark.mean(), rim(mark).mean()) for mark in marks], 0.3, axis=0)
    typical = marks.mean(0) > 0.5
    is_still = bool(np.median([overlap(mark, typical) for mark in marks]) > 0.97)
    # A round vase on a turntable stays still too, but it does not reach across the photo as a lens's circle does.
    is_window = is_still and share > 0.4 and max(typical.any(0).mean(), typical.any(1).mean()) > 0.97
    if share > _MOST_SHARE or is_window or (edge > 0.35 and _hold_the_table(survey, cloud)):
        return "usable" if is_still or _may_hide_object(survey, cloud, False) else "around"
    if settings.mask_object == "auto" and _mark_other_things(survey, marks, is_still or edge > 0, is_inverted):
        return "ignored" if is_still or _may_hide_object(survey, cloud, True) else "beside"
    outlined = [(shot, region) for shot, region in zip(*_outlined(survey), strict=True) if region.any()]
    follows_edges = np.median([edginess(*pair) for pair in evenly(outlined, 8)]) >= _LEAST_EDGINESS
    if follows_edges and not _hold_strays(survey, cloud):
        return "outline"
    if not is_still:
        return "loose"
    return "ignored" if is_inverted and settings.mask_object == "auto" else "usable"


def are_best(survey: Survey, found: Masks) -> bool:
    """Whether masks that seemed loose are outlines after all, of an object that hardly stands out from its room."""
    if not found:
        return solidity(survey, 0) > _LEAST_SOLIDITY
    pairs = zip(survey.masks or (), survey.with_masks(found).masks or (), strict=True)
    return bool(np.median([overlap(given > 127, own > 127) for given, own in pairs]) > 0.96)


def _outlined(survey: Survey) -> tuple[list[Shot], list[Region]]:
    pairs = zip(survey.frames, survey.greys, strict=True)
    return [Shot(frame, np.dstack([grey] * 3)) for frame, grey in pairs], [mask > 127 for mask in survey.masks or ()]


def _mark_other_things(
    survey: Survey, marks: Bool[np.ndarray, "views height width"], is_aside: bool, is_inverted: bool
) -> bool:
    """Such as a time stamp, a hand or the sky. The object is in the middle, or at least in one place."""
    areas, central = marks.sum((1, 2)), np.array([mark[_MIDDLE].sum() for mark in marks])
    if np.mean([mask.max() > 127 for mask in survey.masks or ()]) < 0.5:
        return is_inverted
    if np.mean(central > 0.1 * areas.clip(max=marks[0][_MIDDLE].size)) < 0.8:
        return (is_aside and not np.median(central)) or solidity(survey, 0.25) < 0.5
    # White that is no solid is more likely an object whose cameras are wrong.
    return is_inverted and solidity(survey, 0.25) < 0.6


def solidity(survey: Survey, forgiven: float) -> float:
    """The share of a typical mask that is the shadow of one solid. A share of the masks may leave that out."""
    if (centre := focus(survey.cameras)) is None:
        return 1
    shots, regions = _outlined(survey)
    grid = Grid.round(Sphere(centre, 0.6 * np.median(np.linalg.norm(survey.cameras.centres - centre, axis=1))), 48)

    def carved(grid: Grid, slack: float) -> Hull | None:
        solid = Votes.of(grid, shots, regions, forgiven).solid(0.5, None) + slack * grid.spacing
        return hull_of(grid, solid, solid > 0)

    if not (rough := carved(grid, 0.9)) or not (hull := carved(rough.grid(64), 0.3)):
        return 0
    pairs = evenly([pair for pair in zip(shots, regions, strict=True) if pair[1].any()], 12)
    return float(np.median([hull.shadow(shot)[region].mean() for shot, region in pairs]))


def _unmasked(survey: Survey, cloud: Cloud) -> tuple[Surroundings, Support | None] | None:
    if (centre := focus(survey.cameras)) is None:
        return None
    scene = Surroundings.of(survey.cameras, replace(cloud, on_mask=None), centre)
    return scene, find_support(scene, None) or find_support(scene, scene.in_view)


def _hold_the_table(survey: Survey, cloud: Cloud) -> bool:
    assert cloud.on_mask is not None
    if not (found := _unmasked(survey, cloud)) or not found[1]:
        return False
    return bool(cloud.on_mask[np.abs(heights(found[1].plane, cloud.points)) < 0.01 * found[0].distance].mean() > 0.6)


def _may_hide_object(survey: Survey, cloud: Cloud, is_marked: bool) -> bool:
    """Whether the object's points are ever among the ignored pixels, or are too few to tell."""
    if not (found := _unmasked(survey, cloud)) or not found[1] or len(found[1].subject) < 3 * _FEWEST_POINTS:
        return True
    misses, sightings = _misses(survey, found[1].subject, is_marked)
    return bool(misses.sum() > 0.003 * sightings.sum())


def _hold_strays(survey: Survey, cloud: Cloud) -> bool:
    """Whether many points are on some masks and off many others, which no point of the object can be."""
    if len(points := cloud.points[cloud.on_mask]) < _FEWEST_POINTS:
        return False
    misses, sightings = _misses(survey, points)
    return bool(np.mean(misses > 0.35 * sightings) > _MOST_STRAYS)


def _misses(survey: Survey, points: Vectors, is_negative: bool = False) -> tuple[Counts, Counts]:
    """How many photos show each point clearly off their mask, and how many frame it."""
    seen, misses = framed(survey.cameras, points), np.zeros(len(points), int)
    for mask, own, pixels in zip(survey.masks or (), seen, survey.cameras.project(points)[0], strict=True):
        misses[own] += depth_in((mask > 127) ^ is_negative)[tuple(pixels[own].round().astype(int).T[::-1])] < -2
    return misses, seen.sum(0)
