"""A folder or a video to a `Capture`."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from recon.capture.capture import Capture
from recon.capture.masks import Masks
from recon.capture.remembered import CACHE_NAMES, FINDINGS_NAME, MASKS_NAME, PICTURE_NAME, PREVIEW_NAME, adopt
from recon.capture.settings import CaptureSettings
from recon.capture.views import Calibration, cameras_of
from recon.finding.checks import overflow
from recon.finding.clues import Clues
from recon.finding.findings import Findings, findings_key, read_findings, write_findings
from recon.finding.masked_case import MaskedCase
from recon.finding.meaning import are_best, meaning_of
from recon.finding.outlines import find_outlines
from recon.finding.preview import tiles_of, write_preview
from recon.finding.saved import SavedMasks
from recon.loading.assemble import assemble
from recon.loading.choose import read_calibration
from recon.loading.priors import with_priors
from recon.memory import release_freed_memory
from recon.placing.picture import write_picture
from recon.placing.placement import Placement, place, surroundings
from recon.placing.survey import CHECKING, SEARCHING, Cloud, Survey, sparse_points, take_survey
from recon.posing.check import CameraCheck

log = logging.getLogger(__name__)


def load_capture(
    folder: Path,
    settings: CaptureSettings = CaptureSettings(),  # noqa: B008
    cache: Path | None = None,
    with_photos: bool = True,
) -> Capture:
    """Reads, checks and bounds a case.

    `cache` receives a video's frames, found poses and masks, two pictures and the object's placement. While the input
    stays the same they are used again, so that a checkpoint keeps its frame on any machine. Without `with_photos`, the
    capture's images have no pixels.
    """
    if cache:
        adopt(cache, CACHE_NAMES)
    with tempfile.TemporaryDirectory() as scratch:
        store, preview = cache or Path(scratch), cache and cache / PREVIEW_NAME
        case = MaskedCase.of(folder, read_calibration(folder, settings, store), settings)
        key = findings_key(case.with_outlines, case.masks, settings)
        findings = read_findings(store / FINDINGS_NAME, key) or _findings_of_0_1_0(case, settings, store)
        saved = SavedMasks(store / MASKS_NAME, case.stated.views)
        if findings and (not findings.outlines or saved.read(findings.outlines)):
            preview = None
        else:
            examined = _examine(case, settings, store, preview)
            # Masks that have gone missing are found again, in the frame that the run has.
            findings = replace(examined, placement=findings.placement) if findings else examined
            write_findings(store / FINDINGS_NAME, key, findings)
            release_freed_memory()
        if findings.renumbered:
            log.info("The photos pair with the cameras in numerical order (2 before 10).")
            case = case.renumbered()
        calibration, masks = case.read_as(findings.mask_meaning)
        case.explain(findings.mask_meaning)
        masks = saved.read(findings.outlines) if findings.outlines else masks
        capture = assemble(calibration, masks, findings.placement, settings, findings.has_close_ups, with_photos)
        if preview and with_photos:
            write_preview(preview, tiles_of(capture))
            log.info("%s in the run's folder shows the object's bounds and outline.", PREVIEW_NAME)
        capture = with_priors(capture, folder, calibration.priors, settings)
        return replace(capture, masks_found=bool(findings.outlines))


def _findings_of_0_1_0(case: MaskedCase, settings: CaptureSettings, store: Path) -> Findings | None:
    """That version found no outlines, so its frame also holds for `find_object = false`, which baselines now have."""
    if settings.find_object:
        return None
    key = findings_key(case.with_outlines, case.masks, replace(settings, find_object=True))
    findings = read_findings(store / FINDINGS_NAME, key)
    return None if findings is None or findings.has_close_ups else findings


def _examine(case: MaskedCase, settings: CaptureSettings, store: Path, preview: Path | None) -> Findings:
    calibration, renumbered = case.with_outlines, False
    effort = CHECKING if calibration.to_world is not None or settings.sphere else SEARCHING
    survey = take_survey(calibration.views, case.masks, CHECKING if case.masks else effort)
    if calibration.renumbered:
        renumbered = CameraCheck(survey).prefers(survey.with_views(calibration.renumbered).cameras, survey.cameras)
    if renumbered:
        case = case.renumbered()
        survey = take_survey(case.with_outlines.views, case.masks, CHECKING if case.masks else effort)
    masked, cloud = survey, sparse_points(survey)
    meaning = meaning_of(survey, cloud, case.is_inverted, settings) if case.masks else "outline"
    calibration, masks = case.read_as(meaning)
    if meaning not in ("outline", "loose"):
        survey = take_survey(calibration.views, {}, effort)
    if settings.check_cameras and not calibration.is_found:
        CameraCheck(survey).enforce(survey, calibration)
    if meaning != "outline":
        survey = replace(survey, masks=None)
        cloud = sparse_points(survey)

    saved, outlines, is_final = SavedMasks(store / MASKS_NAME, calibration.views), None, True
    if not masks and settings.find_object:
        clues = Clues.of(*surroundings(calibration, survey, cloud, settings), settings)
        outlines, is_final = find_outlines(saved, calibration, clues, settings, preview)
    elif settings.object_photo:
        log.warning("dataset.object_pixel has no effect with masks, or with dataset.find_object=false.")
    found = saved.read(outlines) if outlines else {}
    if meaning == "loose" and settings.mask_meaning == "auto" and are_best(masked, found):
        saved.clear()
        meaning, outlines, found, survey, cloud = "outline", None, {}, masked, sparse_points(masked)
    if found:
        placement = _place_outlined(calibration, survey, cloud, found, settings)
    else:
        placement = place(calibration, survey, cloud, settings)
    write_picture(store / PICTURE_NAME, cameras_of(calibration.views), cloud.points, placement)
    return Findings(placement, renumbered, outlines, is_final, meaning)


def _place_outlined(
    calibration: Calibration, survey: Survey, cloud: Cloud, masks: Masks, settings: CaptureSettings
) -> Placement:
    outlined = survey.with_masks(masks)
    placements = [place(calibration, outlined, sparse_points(outlined), settings)]
    # Outlines do not bound what overflows the photos, so the sparse points may do better.
    if overflow([mask > 127 for mask in outlined.masks or ()]):
        placements.insert(0, place(calibration, survey, cloud, settings))
    return min(placements, key=lambda each: each.sphere.radius)
