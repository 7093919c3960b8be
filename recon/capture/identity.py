"""Telling whether a case is still the one that a run was trained on, without decoding it."""

import hashlib
from pathlib import Path

import numpy as np

from recon.capture.capture import Capture
from recon.capture.formats import colmap, llff, middlebury, neus, sdfstudio, transforms
from recon.capture.listing import MASK_FOLDERS, child, entries, folded, images_in, list_photos
from recon.capture.prior_files import DEPTH_FOLDERS, NORMAL_FOLDERS, files_in
from recon.capture.remembered import fingerprint
from recon.capture.settings import FEWEST_PHOTOS, CaptureSettings
from recon.capture.video import find_video

_COLMAP_FILES = {"cameras.bin", "cameras.txt", "images.bin", "images.txt"}


def case_fingerprint(case: Path, settings: CaptureSettings) -> str:
    """Of the photos or the video, the masks, the cameras, and the settings that choose among them."""
    photos = list_photos(case)
    files = {*photos, neus.find(case, settings.render_cameras_name)}
    files |= {reader.find(case) for reader in (transforms, middlebury, llff)}
    if model := colmap.find(case):
        held = (path for folder in (model, *entries(model)) for path in entries(folder))
        files |= {path for path in held if folded(path.name) in _COLMAP_FILES}
    if len(photos) < FEWEST_PHOTOS or settings.format == "video":
        files.add(find_video(case))
    if settings.use_masks:
        apart = child(case, *MASK_FOLDERS)
        folders = {apart, *entries(apart), *(photo.parent for photo in photos)}
        files |= {mask for folder in folders for mask in images_in(folder)}
    choices = settings.format, settings.use_masks, settings.max_posed_photos, settings.video_frames
    return fingerprint(sorted(filter(None, files), key=Path.as_posix), *choices, named=case.is_dir())


def priors_fingerprint(case: Path, settings: CaptureSettings) -> str:
    """Of the files that runs of 0.1.0 did not read: maps of depth and normals, and SDFStudio's. Empty without any."""
    files = [file] if (file := sdfstudio.find(case)) else []
    if settings.use_priors:
        files += [path for path in entries(case) if files and path.suffix.lower() == ".npy"]
        files += files_in(case, DEPTH_FOLDERS) + files_in(case, NORMAL_FOLDERS)
    return fingerprint(files) if files else ""


def capture_fingerprint(capture: Capture) -> str:
    digest = hashlib.sha256(repr(capture.names).encode())
    for pixels in (capture.images, capture.masks, capture.ignored):
        if pixels is not None:
            digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()
