"""Choosing a reader by what the folder holds."""

import logging
from collections.abc import Callable
from pathlib import Path

from recon.capture.formats import colmap, llff, middlebury, neus, sdfstudio, transforms
from recon.capture.formats.unread import warn_of_other_photos, warn_of_unread_cameras
from recon.capture.listing import check_spelling, list_photos, shared_folder
from recon.capture.prior_files import without_priors
from recon.capture.settings import FEWEST_PHOTOS, CaptureSettings
from recon.capture.strays import without_maps
from recon.capture.video import extract_frames, find_video, warn_of_other_videos
from recon.capture.views import Calibration
from recon.errors import InputError
from recon.posing.sfm import pose_photos

log = logging.getLogger(__name__)


def read_calibration(case: Path, settings: CaptureSettings, cache: Path) -> Calibration:
    photos = without_priors(case, without_maps(list_photos(case)))

    def from_photos(case: Path, _: Path) -> Calibration:
        warn_of_other_photos(case, photos)
        return pose_photos(case, photos, settings, cache)

    def from_video(case: Path, video: Path) -> Calibration:
        check_spelling(video.absolute())
        warn_of_other_videos(case, video)
        return pose_photos(video, extract_frames(video, settings.video_frames, cache), settings, cache)

    readers: dict[str, tuple[Path | None, Callable[[Path, Path], Calibration]]] = {
        "neus": (neus.find(case, settings.render_cameras_name), neus.read),
        "transforms": (transforms.find(case), transforms.read),
        "colmap": (colmap.find(case), colmap.read),
        "middlebury": (middlebury.find(case), middlebury.read),
        "llff": (llff.find(case), llff.read),
        "sdfstudio": (sdfstudio.find(case), sdfstudio.read),
        "photos": (shared_folder(photos) if photos else None, from_photos),
        "video": (find_video(case), from_video),
    }
    held = {name: file for name, (file, _) in readers.items() if file}
    if len(photos) < FEWEST_PHOTOS and "video" in held:  # a cover picture
        held.pop("photos", None)
    if not held:
        raise InputError(
            f"{case} is neither a video nor a folder with photos, a video or cameras. "
            "data/README.md lists the layouts and the kinds of file that are read."
        )
    name = next(iter(held)) if settings.format == "auto" else settings.format
    if name not in held:
        raise InputError(f"{case} holds nothing for dataset.format={name}. Choose from auto, {', '.join(held)}.")
    if name in ("photos", "video") and settings.format == "auto":
        warn_of_unread_cameras(case)
    others = [other for other in held if other not in (name, "photos")]
    log.info(
        "Reading %s as %s.%s", held[name], name, f" dataset.format can choose {' or '.join(others)}." * bool(others)
    )
    return readers[name][1](case, held[name])
