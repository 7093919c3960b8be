"""A case's cameras together with its masks, under each meaning that those can have."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from recon.capture.listing import check_count, some_of
from recon.capture.masks import Masks, dynamic_masks, negatives, outlining, stored_masks, with_black
from recon.capture.settings import CaptureSettings
from recon.capture.views import Calibration
from recon.errors import InputError
from recon.finding.meaning import Meaning

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MaskedCase:
    folder: Path
    stated: Calibration
    masks: Masks  # that may outline the object, with the likelier object white
    ignored: Masks  # that can only mark pixels to ignore, in white
    settings: CaptureSettings

    @classmethod
    def of(cls, folder: Path, stated: Calibration, settings: CaptureSettings) -> "MaskedCase":
        photos = [view.photo for view in stated.views]
        stored = stored_masks(folder, photos, settings, stated.named_masks)
        masks = outlining(stored, len(photos), settings)
        ignored = {} if masks else negatives(with_black(stored))
        case = cls(folder, stated, masks, ignored | (dynamic_masks(photos) if settings.use_masks else {}), settings)
        if masks and 2 * len(masks) < len(photos):
            raise InputError(f"{folder} has no masks for {some_of(case._bare)}. Add them, or pass --no_masks.")
        if stored and not masks and not ignored and not next(iter(stored.values())).is_alpha:
            log.info("The masks are all white, so they are not used.")
        if masks:
            check_count(len(masks), folder)
        return case

    def renumbered(self) -> "MaskedCase":
        assert self.stated.renumbered
        return self.of(self.folder, replace(self.stated, views=self.stated.renumbered), self.settings)

    @property
    def is_inverted(self) -> bool:
        return any(mask.inverted for mask in self.masks.values())

    @property
    def with_outlines(self) -> Calibration:
        """Without the photos that lack a mask, if others have one."""
        views = [view for view in self.stated.views if view.photo.path in self.masks]
        return replace(self.stated, views=views or self.stated.views)

    @property
    def _bare(self) -> list[str]:
        return [view.photo.path.name for view in self.stated.views if self.masks and view.photo.path not in self.masks]

    def read_as(self, meaning: Meaning) -> tuple[Calibration, Masks]:
        """The views with what their masks say of them, and the masks that are outlines."""
        if meaning == "outline" and self._bare and self.stated.by_order:
            raise InputError(
                f"{self.folder} has {len(self.masks)} masks for {len(self.stated.views)} photos, and none for "
                f"{some_of(self._bare)}. Add what is missing, or pass --no_masks."
            )
        ignored = self.ignored | {"ignored": self.masks, "usable": negatives(self.masks)}.get(meaning, {})
        within = {"loose": self.masks, "around": self.masks, "beside": negatives(self.masks)}.get(meaning, {})
        views = [
            replace(view, ignored=ignored.get(view.photo.path), within=within.get(view.photo.path))
            for view in (self.with_outlines if meaning == "outline" else self.stated).views
        ]
        return replace(self.stated, views=views), self.masks if meaning == "outline" else {}

    def explain(self, meaning: Meaning) -> None:
        """Says in the log what was made of the masks."""
        overrule = " dataset.mask_meaning can say otherwise." * (self.settings.mask_meaning == "auto")
        if self.ignored:
            log.info("The masks of %d photos mark pixels to ignore.", len(self.ignored))
        if meaning not in ("outline", "loose"):
            colour = "black" if self.is_inverted == (meaning in ("ignored", "beside")) else "white"
            log.info("The masks do not outline an object: what is %s in them is ignored.%s", colour, overrule)
        elif meaning == "loose":
            log.info("The masks are not the object's outlines, so they only show where it is.%s", overrule)
        elif self.is_inverted:
            log.info("The masks are read as black on the object.")
        if meaning == "outline" and self._bare:
            log.warning("Skipped %d photos without a mask (%s).", len(self._bare), some_of(self._bare))
