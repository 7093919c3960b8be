"""The conf's `evaluate` section."""

from dataclasses import dataclass
from typing import Literal

from recon.errors import InputError

_MOST_SAMPLES = 5_000_000


@dataclass(frozen=True)
class EvaluationSettings:
    reference: str = ""  # a mesh, a cloud or a truth.npz; by default the case's truth.npz or reference.ply
    unit_mm: float = 1.0  # millimetres in one unit of the reference; every score is in millimetres
    cap_mm: float = 20.0  # longer distances count as this long
    threshold_mm: float = 0.5  # for precision, recall and the F-score; errors of twice this are fully red
    stray_mm: float = 2.0  # what is farther than this from the reference is stray
    table_mm: float = 3.0  # against a truth.npz, what is lower than this is left out
    samples: int = 400_000  # on each surface
    align: bool = False  # first turn, move and scale the mesh onto the reference, from any pose
    seen_only: bool = False  # score only what the case's cameras saw
    min_views: int = 3  # how many of them must have seen it
    dtu_dir: str = ""  # holds DTU's Points and ObsMask folders, and selects its protocol
    dtu_scan: int = 0  # by default the number that ends the case's name
    dtu_cull: bool = True  # remove what lies outside the dilated masks
    dtu_dilation_px: int = 50  # how far the masks are dilated for that
    dtu_largest_piece: bool = False  # score only the largest connected piece
    split: Literal["test", "val", "none"] = "test"  # which of a case's own splits is rendered; none renders no photo
    photo_step: int = 1  # score every Nth held-out photo, as NeRF's testskip does

    def __post_init__(self) -> None:
        for name in ("unit_mm", "cap_mm", "threshold_mm", "stray_mm", "min_views", "photo_step"):
            if not 0 < getattr(self, name) < float("inf"):
                raise InputError(f"evaluate.{name} is {getattr(self, name)}; give a positive number.")
        for name in ("dtu_scan", "dtu_dilation_px"):
            if getattr(self, name) < 0:
                raise InputError(f"evaluate.{name} is {getattr(self, name)}; give 0 or more.")
        if not 1 <= self.samples <= _MOST_SAMPLES:
            raise InputError(f"evaluate.samples is {self.samples}; choose from 1 to {_MOST_SAMPLES}.")
        if max(self.threshold_mm, self.stray_mm) >= self.cap_mm:
            raise InputError("evaluate.threshold_mm and evaluate.stray_mm must be less than evaluate.cap_mm; raise it.")
        if self.dtu_dir and (self.reference or self.align or self.seen_only or self.unit_mm != 1):
            raise InputError(
                "The DTU protocol takes no evaluate.reference, align, seen_only or unit_mm. "
                "Unset them, or unset evaluate.dtu_dir."
            )
