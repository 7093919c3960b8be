"""A folder or a video to a `Capture`."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from recon.capture.assemble import assemble
from recon.capture.capture import Capture
from recon.capture.check import CameraCheck
from recon.capture.formats.choose import read_calibration
from recon.capture.listing import some_of
from recon.capture.masks import Mask, find_masks
from recon.capture.picture import write_picture
from recon.capture.placement import Placement, place
from recon.capture.settings import CaptureSettings
from recon.capture.survey import CHECKING, SEARCHING, sparse_points, take_survey
from recon.capture.views import Calibration, cameras_of
from recon.errors import InputError

log = logging.getLogger(__name__)
PICTURE_NAME = "cameras.png"


def load_capture(folder: Path, settings: CaptureSettings = CaptureSettings(), cache: Path | None = None) -> Capture:  # noqa: B008
    """Reads, checks and bounds a case. Found poses, video frames and a picture of the cameras go to `cache`."""
    with tempfile.TemporaryDirectory() as scratch:
        calibration = read_calibration(folder, settings, cache or Path(scratch))
        calibration, masks = _with_masks(folder, calibration, settings)
        calibration, masks, placement = _surveyed(folder, calibration, masks, settings, cache)
        return assemble(calibration, masks, placement, settings)


def _with_masks(
    folder: Path, calibration: Calibration, settings: CaptureSettings
) -> tuple[Calibration, dict[Path, Mask] | None]:
    masks = find_masks(folder, [view.photo for view in calibration.views], settings, calibration.named_masks)
    bare = [view.photo.path.name for view in calibration.views if masks and view.photo.path not in masks]
    if not bare or not masks:
        return calibration, masks
    if calibration.by_order:
        raise InputError(
            f"{folder} has {len(masks)} masks for {len(calibration.views)} photos, and none for {some_of(bare)}. "
            "Add what is missing, or pass --no_masks."
        )
    log.warning("Skipped %d photos without a mask (%s).", len(bare), some_of(bare))
    return replace(calibration, views=[view for view in calibration.views if view.photo.path in masks]), masks


def _surveyed(
    folder: Path,
    calibration: Calibration,
    masks: dict[Path, Mask] | None,
    settings: CaptureSettings,
    cache: Path | None,
) -> tuple[Calibration, dict[Path, Mask] | None, Placement]:
    bounded = calibration.to_world is not None or settings.sphere or masks
    effort = CHECKING if bounded else SEARCHING
    survey = take_survey(calibration.views, masks, effort)
    check = CameraCheck(survey)
    if calibration.renumbered:
        other = survey.with_views(calibration.renumbered)
        if check.agreement(other.cameras) > check.agreement(survey.cameras):
            log.info("The photos pair with the cameras in numerical order (2 before 10).")
            calibration, masks = _with_masks(folder, replace(calibration, views=calibration.renumbered), settings)
            survey = take_survey(calibration.views, masks, effort)
            check = CameraCheck(survey)
    if settings.check_cameras:
        check.enforce(survey, calibration)
    cloud = sparse_points(survey)
    placement = place(calibration, survey, cloud, settings)
    if cache:
        write_picture(cache / PICTURE_NAME, cameras_of(calibration.views), cloud.points, placement)
    return calibration, masks, placement
