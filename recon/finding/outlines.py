"""Finding the object in a case that has no masks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from recon.capture.settings import CaptureSettings
from recon.capture.views import Calibration, View
from recon.errors import InputError
from recon.finding.asking import Asker
from recon.finding.checks import are_needless, objection
from recon.finding.clues import Clues, Pick
from recon.finding.findings import outlines_key
from recon.finding.painting import Painter
from recon.finding.preview import Tile, write_preview
from recon.finding.saved import Drawn, SavedMasks
from recon.finding.search import KEY_MEGAPIXELS, MARGIN, Agreement, Method, search
from recon.finding.segmenter import Segmenter
from recon.finding.sharpen import sharpened
from recon.finding.shots import Region, Shot, depth_in
from recon.finding.weights import weights_folder

log = logging.getLogger(__name__)
_MEGAPIXELS = 2.1
_SLACK = 0.008  # how far an outline may be off, as a share of its shot's side


def find_outlines(
    saved: SavedMasks, calibration: Calibration, clues: Clues, settings: CaptureSettings, preview: Path | None
) -> tuple[str | None, bool]:
    """The key under which a mask for each photo is saved, if any, and whether they were found as the settings ask."""
    if saved.read(key := outlines_key(calibration, settings)):
        return key, True
    if settings.object_photo and settings.object_pixel:
        clues = clues.picking(Pick.of(calibration.views, settings.object_photo, settings.object_pixel))
    weights = weights_folder(settings.segmenter_folder) if settings.use_segmenter else None
    is_as_asked = weights is not None or not settings.use_segmenter
    if not is_as_asked and saved.read(key := outlines_key(calibration, replace(settings, use_segmenter=False))):
        return key, False
    how = "with the segmenter" if weights else "without the segmenter, by its colours and the table's grain"
    log.info("Finding the object in %d photos %s.", len(saved.views), how)

    def goes_on(shots: list[Shot], outlines: list[Region]) -> bool:
        _show(preview, shots, outlines)
        return not are_needless(outlines, calibration, clues)

    with _method(weights) as method:
        found = search(saved.views, clues, method, goes_on)
    if found and are_needless(found.outlines, calibration, clues):
        log.info("The object has texture and overflows the photos, so its stated bounds serve without outlines.")
        return None, is_as_asked
    if found is None and clues.pick:
        raise InputError(
            f"No object was found at dataset.object_pixel of {settings.object_photo}. Give a pixel well inside an "
            "object that most photos show and that any given bounds hold."
        )
    reason = objection(found, clues, weights is not None) if found else "nothing stands out in all the photos"
    if found is None or reason:
        if any(view.within for view in calibration.views):
            log.warning("No outline was found inside the masks, since %s.", reason)
        else:
            log.warning(
                "No outline of the object is used, since %s. Masks of your own would help a plain object.", reason
            )
        return None, is_as_asked
    saved.write(key, partial(draw, found))
    return key, is_as_asked


@contextmanager
def _method(weights: Path | None) -> Iterator[Method]:
    """The shots are shared among the threads, so torch takes only one for each."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield partial(Asker, Segmenter(weights)) if weights else Painter
    finally:
        torch.set_num_threads(threads)


def _show(preview: Path | None, shots: list[Shot], outlines: list[Region]) -> None:
    if preview:
        pairs = zip(shots, outlines, strict=True)
        write_preview(preview, [Tile(shot.frame.view.photo.path.name, shot.picture, own) for shot, own in pairs])
        log.info("%s shows what is taken for the object.", preview)


def draw(found: Agreement, view: View) -> Drawn | None:
    """At the size at which the photo is trained on. Photos that the search passed over are cut by colour."""
    if (box := found.hull.box(view, MARGIN)) is None:
        return None
    drawn = [pair for pair in zip(found.shots, found.outlines, strict=True) if pair[0].frame.view is view]
    if drawn:
        ((small, outline),) = drawn
    else:
        small = Shot.of(view, box, KEY_MEGAPIXELS)
        expected = found.hull.shadow(small)
        outline = small.settled(Painter(small, found.table.likeness(small)).cut_near(expected), expected)
    shot = Shot.of(view, box, _MEGAPIXELS)
    region, cover = shot.taken_from(small, depth_in(outline)) > 0, shot.taken_from(small, found.table.cover(small))
    return shot.frame, sharpened(shot.picture, region, cover * small.side / shot.side, max(2, _SLACK * shot.side))
