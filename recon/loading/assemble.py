"""Decoding every photo into the arrays that training reads."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.capture.capture import Capture
from recon.capture.develop import Frame, filled_box, frame_cameras, sphere_box
from recon.capture.listing import check_count, short_names, some_of
from recon.capture.masks import Masks
from recon.capture.photos import in_parallel
from recon.capture.settings import CaptureSettings
from recon.capture.views import Calibration
from recon.errors import InputError
from recon.geometry.bounds import Sphere
from recon.placing.placement import Placement

log = logging.getLogger(__name__)
_MOST_CLOSE_UPS = 0.8  # the share of the photos that may be taken inside the bounds


def assemble(
    calibration: Calibration,
    masks: Masks,
    placement: Placement,
    settings: CaptureSettings,
    has_close_ups: bool,
    with_photos: bool = True,
) -> Capture:
    frames = _frames(calibration, placement.sphere, settings, has_close_ups)
    cameras = frame_cameras(frames)
    width, height = cameras.sizes.max(0)
    images = np.zeros((len(frames), height * with_photos, width * with_photos, 3), np.uint8)
    silhouettes = np.zeros((len(frames), height, width), np.uint8) if masks else None
    ignored = np.zeros((len(frames), height, width), bool) if any(frame.view.ignored for frame in frames) else None

    def develop(index: int) -> None:
        frame = frames[index]
        own = np.s_[index, : frame.size[1], : frame.size[0]]
        if with_photos:
            images[own] = frame.develop("RGB")[0]
        if silhouettes is not None:
            silhouettes[own] = frame.layer(masks[frame.view.photo.path])
        if ignored is not None and (pixels := frame.ignored()) is not None:
            ignored[own] = pixels

    in_parallel(develop, range(len(frames)))

    sphere = placement.sphere
    turn = placement.to_world[:3, :3] / sphere.radius
    cameras = replace(
        cameras, rotations=cameras.rotations @ turn, centres=(cameras.centres - sphere.centre) @ turn / sphere.radius
    )
    support = None if placement.support is None else placement.support @ placement.to_world / sphere.radius
    names = tuple(short_names([frame.view.photo.path for frame in frames]))
    capture = Capture(
        names,
        cameras,
        images,
        silhouettes,
        placement.to_world,
        support,
        placement.up @ turn,
        placement.millimetres_per_unit,
        settings,
        ignored=ignored if ignored is not None and ignored.any() else None,
        sources=tuple(frame.view for frame in frames),
    )
    return capture if silhouettes is None else _without_empty_masks(capture, calibration.source)


def _frames(calibration: Calibration, sphere: Sphere, settings: CaptureSettings, has_close_ups: bool) -> list[Frame]:
    """Photos within the size limits stay whole. Larger ones lose what lies outside the bounds before any detail."""
    boxes = [sphere_box(view, sphere.centre, sphere.radius) for view in calibration.views]
    inside = sphere.holds(np.array([view.centre for view in calibration.views]))
    usable = [
        (view, box)
        for view, box, is_inside in zip(calibration.views, boxes, inside, strict=True)
        if box is not None and (has_close_ups or not is_inside)
    ]
    if 2 * len(usable) < len(boxes) or inside.mean() > _MOST_CLOSE_UPS:
        raise InputError(
            f"Most cameras of {calibration.source} are inside the bounds or look away from them. "
            "Correct the cameras, or give the bounds with --set dataset.sphere=[x,y,z,radius]."
        )
    if len(usable) < len(boxes):
        kept = {view.photo.path for view, _ in usable}
        skipped = [view.photo.path.name for view in calibration.views if view.photo.path not in kept]
        where = "facing away from the bounds" if has_close_ups else "taken inside the bounds or facing away from them"
        log.warning("Skipped %s, %s.", some_of(skipped), where)
        check_count(len(usable), calibration.source)

    def fitted(megapixels: float) -> list[Frame]:
        return [
            Frame.of(view, box if np.prod(view.photo.size) > 1e6 * megapixels else filled_box(view), megapixels)
            for view, box in usable
        ]

    megapixels = min(settings.photo_megapixels, settings.total_megapixels / len(usable))
    frames = fitted(megapixels)
    # Padding counts too.
    while (excess := frame_cameras(frames).sizes.max(0).prod() * len(frames) / 1e6 / settings.total_megapixels) > 1:
        frames = fitted(megapixels := megapixels / max(excess, 1.02))
    if any(frame.whole != frame.view.photo.size for frame in frames):
        log.info("The photos are cropped to the object and reduced to %.2g megapixels.", megapixels)
    return frames


def _without_empty_masks(capture: Capture, source: Path) -> Capture:
    """An empty mask, where segmentation failed, would carve the whole object away."""
    assert capture.masks is not None
    empty = capture.masks.max((1, 2)) <= 127
    if not empty.any():
        return capture
    log.warning("Skipped %s, whose masks are empty.", some_of(np.array(capture.names)[empty]))
    check_count(int((~empty).sum()), source)
    return capture.select(np.flatnonzero(~empty))
