"""Finding the object in a case that has no masks."""

import logging
from functools import partial

from recon.capture.finding.clues import Clues, Pick
from recon.capture.finding.doubt import doubt
from recon.capture.finding.saved import Drawn, SavedMasks
from recon.capture.finding.search import MARGIN, Agreement, search
from recon.capture.finding.sharpen import sharpened
from recon.capture.finding.shots import Shot, depth_in
from recon.capture.finding.weights import weights_folder
from recon.capture.findings import outlines_key
from recon.capture.settings import CaptureSettings
from recon.capture.views import Calibration, View

log = logging.getLogger(__name__)
_MEGAPIXELS = 2.1
_REACH = 0.008  # how far an outline may be off, as a share of its shot's side


def find_outlines(
    saved: SavedMasks, calibration: Calibration, clues: Clues, settings: CaptureSettings
) -> tuple[str | None, bool]:
    """The key under which a mask for each photo is saved, if any, and whether they were found as the settings ask."""
    if saved.read(key := outlines_key(calibration, settings)):
        return key, True
    if settings.object_photo and settings.object_pixel:
        clues = clues.picking(Pick.of(calibration.views, settings.object_photo, settings.object_pixel))
    weights = weights_folder(settings.segmenter_folder) if settings.use_segmenter else None
    is_as_asked = weights is not None or not settings.use_segmenter
    if not weights:
        return None, is_as_asked
    from recon.capture.finding.asking import Asker
    from recon.capture.finding.segmenter import Segmenter

    log.info("Finding the object in %d photos.", len(saved.views))
    found = search(saved.views, clues, partial(Asker, Segmenter(weights)))
    if found is None or doubt(found, clues):
        log.warning("No outline of the object is certain, so none is used.")
        return None, is_as_asked
    saved.write(key, partial(draw, found))
    return key, is_as_asked


def draw(found: Agreement, view: View) -> Drawn | None:
    if (box := found.hull.box(view, MARGIN)) is None:
        return None
    shot = Shot.of(view, box, _MEGAPIXELS)
    for own, outline in zip(found.shots, found.outlines, strict=True):
        if own.frame.view is view:
            region = shot.taken_from(own, depth_in(outline)) > 0
            break
    else:
        region = found.hull.shadow(shot)
    return shot.frame, sharpened(shot.picture, region, max(2, _REACH * shot.side))
