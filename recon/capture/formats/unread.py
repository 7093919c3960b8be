"""Naming the files that a user may take to be read, and that are not."""

import logging
import os
import re
from pathlib import Path

from recon.capture.listing import MASK_FOLDERS, entries, folded, photos_in, some_of
from recon.capture.prior_files import DEPTH_FOLDERS, NORMAL_FOLDERS

log = logging.getLogger(__name__)
_UNDEVELOPED = {f".{kind}" for kind in "dng cr2 cr3 nef arw raf orf rw2 pef srw exr hdr jxl psd gif tga".split()}  # noqa: SIM905
_CAMERA_FILE = re.compile(
    r"(cameras?|transforms|poses|calib|intrinsics|reconstruction).*\.(npz|npy|json|xml|txt|bin|sfm|ya?ml)"
    r"|.*(_par\.txt|\.nvm)|bundle.*\.out"
)
_DEPTH = 3
_MAP_FOLDERS = MASK_FOLDERS + DEPTH_FOLDERS + NORMAL_FOLDERS


def _folders(root: Path, depth: int = _DEPTH) -> list[Path]:
    inner = [path for path in entries(root) if depth and path.is_dir() and os.access(path, os.R_OK)]
    return [
        root,
        *(each for path in inner if folded(path.name) not in _MAP_FOLDERS for each in _folders(path, depth - 1)),
    ]


def warn_of_other_photos(case: Path, photos: list[Path]) -> None:
    """Such as a second round in a folder of its own, or a camera's raw files."""
    used, stems = {photo.parent for photo in photos}, {folded(photo.stem) for photo in photos}
    others = [each for each in _folders(case) if each not in used and not each.name.startswith("images_")]  # reduced
    if names := [str(each.relative_to(case.parent if each == case else case)) for each in others if photos_in(each)]:
        log.warning("Skipped the images in %s. To use them, put them beside the others.", some_of(names))
    files = [path for folder in sorted(used) for path in entries(folder) if folded(path.stem) not in stems]
    if names := [path.name for path in files if path.suffix.lower() in _UNDEVELOPED]:
        log.warning("Skipped %s, of a kind that is not read. Save them as JPEG, PNG or TIFF.", some_of(names))


def warn_of_unread_cameras(case: Path) -> None:
    """For a case whose poses are about to be found from its photos."""
    files = [path for folder in _folders(case) for path in entries(folder) if _CAMERA_FILE.fullmatch(folded(path.name))]
    if files:
        log.warning(
            "Skipped %s, so the poses are found from the photos. data/README.md lists the camera files that are read, "
            "and where they must lie.",
            some_of(path.relative_to(case) for path in files),
        )


def warn_of_rivals(chosen: Path, rivals: list[Path]) -> None:
    if names := [path.name for path in rivals if path != chosen]:
        log.warning("Skipped %s: only %s is read. To read another, move this one away.", some_of(names), chosen.name)
