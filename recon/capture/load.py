"""A folder or a video to a `Capture`."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from recon.capture.assemble import assemble
from recon.capture.capture import Capture
from recon.capture.check import CameraCheck
from recon.capture.findings import Findings, findings_key, read_findings, write_findings
from recon.capture.formats.choose import read_calibration
from recon.capture.listing import check_count, some_of
from recon.capture.masks import Masks, find_masks
from recon.capture.picture import write_picture
from recon.capture.placement import place
from recon.capture.remembered import CACHE_NAMES, FINDINGS_NAME, PICTURE_NAME, adopt
from recon.capture.settings import CaptureSettings
from recon.capture.survey import CHECKING, SEARCHING, sparse_points, take_survey
from recon.capture.views import Calibration, cameras_of
from recon.errors import InputError

log = logging.getLogger(__name__)


def load_capture(folder: Path, settings: CaptureSettings = CaptureSettings(), cache: Path | None = None) -> Capture:  # noqa: B008
    """Reads, checks and bounds a case.

    `cache` receives a video's frames, found poses, a picture of the cameras and the object's placement. While the input
    stays the same they are used again, so that a checkpoint keeps its frame on any machine.
    """
    if cache:
        adopt(cache, CACHE_NAMES)
    with tempfile.TemporaryDirectory() as scratch:
        calibration = read_calibration(folder, settings, cache or Path(scratch))
        calibration, masks = _with_masks(folder, calibration, settings)
        key = findings_key(calibration, masks, settings)
        findings = read_findings(cache / FINDINGS_NAME, key) if cache else None
        if findings is None:
            findings = _examine(folder, calibration, masks, settings, cache)
            if cache:
                write_findings(cache / FINDINGS_NAME, key, findings)
        if findings.renumbered:
            log.info("The photos pair with the cameras in numerical order (2 before 10).")
            calibration, masks = _renumbered(folder, calibration, settings)
        return assemble(calibration, masks, findings.placement, settings)


def _with_masks(folder: Path, calibration: Calibration, settings: CaptureSettings) -> tuple[Calibration, Masks]:
    masks = find_masks(folder, [view.photo for view in calibration.views], settings, calibration.named_masks)
    bare = [view.photo.path.name for view in calibration.views if view.photo.path not in masks]
    if not masks or not bare:
        return calibration, masks
    if calibration.by_order:
        raise InputError(
            f"{folder} has {len(masks)} masks for {len(calibration.views)} photos, and none for {some_of(bare)}. "
            "Add what is missing, or pass --no_masks."
        )
    log.warning("Skipped %d photos without a mask (%s).", len(bare), some_of(bare))
    check_count(len(masks), folder)
    return replace(calibration, views=[view for view in calibration.views if view.photo.path in masks]), masks


def _renumbered(folder: Path, calibration: Calibration, settings: CaptureSettings) -> tuple[Calibration, Masks]:
    assert calibration.renumbered
    return _with_masks(folder, replace(calibration, views=calibration.renumbered), settings)


def _examine(
    folder: Path, calibration: Calibration, masks: Masks, settings: CaptureSettings, cache: Path | None
) -> Findings:
    effort = CHECKING if calibration.to_world is not None or settings.sphere or masks else SEARCHING
    survey = take_survey(calibration.views, masks, effort)
    check, renumbered = CameraCheck(survey), False
    if calibration.renumbered:
        renumbered = check.prefers(survey.with_views(calibration.renumbered).cameras, survey.cameras)
    if renumbered:
        calibration, masks = _renumbered(folder, calibration, settings)
        survey = take_survey(calibration.views, masks, effort)
        check = CameraCheck(survey)
    if settings.check_cameras and not calibration.is_found:
        check.enforce(survey, calibration)
    cloud = sparse_points(survey)
    placement = place(calibration, survey, cloud, settings)
    if cache:
        write_picture(cache / PICTURE_NAME, cameras_of(calibration.views), cloud.points, placement)
    return Findings(placement, renumbered)
