"""A folder or a video to a `Capture`."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from recon.capture.assemble import assemble
from recon.capture.capture import Capture
from recon.capture.check import CameraCheck
from recon.capture.finding.clues import Clues
from recon.capture.finding.doubt import overflow
from recon.capture.finding.outlines import find_outlines
from recon.capture.finding.saved import SavedMasks
from recon.capture.findings import Findings, findings_key, read_findings, write_findings
from recon.capture.formats.choose import read_calibration
from recon.capture.listing import check_count, some_of
from recon.capture.masks import Masks, find_masks
from recon.capture.picture import write_picture
from recon.capture.placement import Placement, given_support, place, surroundings
from recon.capture.remembered import CACHE_NAMES, FINDINGS_NAME, MASKS_NAME, PICTURE_NAME, adopt
from recon.capture.settings import CaptureSettings
from recon.capture.survey import CHECKING, SEARCHING, Cloud, Survey, sparse_points, take_survey
from recon.capture.views import Calibration, cameras_of
from recon.errors import InputError

log = logging.getLogger(__name__)


def load_capture(folder: Path, settings: CaptureSettings = CaptureSettings(), cache: Path | None = None) -> Capture:  # noqa: B008
    """Reads, checks and bounds a case.

    `cache` receives a video's frames, found poses and masks, a picture of the cameras and the object's placement. While
    the input stays the same they are used again, so that a checkpoint keeps its frame on any machine.
    """
    if cache:
        adopt(cache, CACHE_NAMES)
    with tempfile.TemporaryDirectory() as scratch:
        store = cache or Path(scratch)
        calibration, masks = _with_masks(folder, read_calibration(folder, settings, store), settings)
        key, saved = findings_key(calibration, masks, settings), SavedMasks(store / MASKS_NAME, calibration.views)
        findings = read_findings(store / FINDINGS_NAME, key)
        if findings is None or (findings.outlines and not saved.read(findings.outlines)):
            examined = _examine(folder, calibration, masks, settings, store)
            # Masks that have gone missing are found again, in the frame that the run has.
            findings = replace(examined, placement=findings.placement) if findings else examined
            write_findings(store / FINDINGS_NAME, key, findings)
        if findings.renumbered:
            log.info("The photos pair with the cameras in numerical order (2 before 10).")
            calibration, masks = _renumbered(folder, calibration, settings)
        masks = saved.read(findings.outlines) if findings.outlines else masks
        return replace(assemble(calibration, masks, findings.placement, settings), masks_found=bool(findings.outlines))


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


def _examine(folder: Path, calibration: Calibration, masks: Masks, settings: CaptureSettings, store: Path) -> Findings:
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
    cloud, outlines, is_final = sparse_points(survey), None, True
    if not masks and settings.find_object:
        saved = SavedMasks(store / MASKS_NAME, calibration.views)
        clues = Clues.of(*surroundings(calibration, survey, cloud, settings), given_support(settings))
        outlines, is_final = find_outlines(saved, calibration, clues, settings)
    elif settings.object_photo:
        log.warning("dataset.object_pixel has no effect with masks, or with dataset.find_object=false.")
    if outlines:
        placement = _place_outlined(calibration, survey, cloud, saved.read(outlines), settings)
    else:
        placement = place(calibration, survey, cloud, settings)
    write_picture(store / PICTURE_NAME, cameras_of(calibration.views), cloud.points, placement)
    return Findings(placement, renumbered, outlines, is_final)


def _place_outlined(
    calibration: Calibration, survey: Survey, cloud: Cloud, masks: Masks, settings: CaptureSettings
) -> Placement:
    outlined = survey.with_masks(masks)
    placements = [place(calibration, outlined, sparse_points(outlined), settings)]
    # Outlines do not bound what overflows the photos, so the sparse points may do better.
    if overflow([mask > 127 for mask in outlined.masks or ()]):
        placements.insert(0, place(calibration, survey, cloud, settings))
    # A photo that was taken inside the bounds is lost.
    return min(placements, key=lambda each: (each.sphere.holds(survey.cameras.centres).sum(), each.sphere.radius))
