"""A video's sharp frames, evenly spread."""

import logging
from pathlib import Path

import cv2
import numpy as np

from recon.capture.listing import check_count, check_spelling, entries, some_of
from recon.capture.photos import evenly
from recon.capture.remembered import fingerprint, is_current, mark_current
from recon.errors import InputError
from recon.files import write_bytes

log = logging.getLogger(__name__)
MOST_FRAMES = 36_000  # ten minutes at 60 a second
_SUFFIXES = {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".3gp", ".mts"}
_CANDIDATES = 8  # frames judged for each one kept


def _videos_in(folder: Path) -> list[Path]:
    return [path for path in (folder, *entries(folder)) if path.suffix.lower() in _SUFFIXES and path.is_file()]


def find_video(case: Path) -> Path | None:
    """The case itself, or the largest video in it."""
    return max(_videos_in(case), key=lambda path: path.stat().st_size, default=None)


def warn_of_other_videos(case: Path, video: Path) -> None:
    if others := [path.name for path in _videos_in(case) if path != video]:
        log.warning("Skipped %s: only the largest video is read. Join them to use them all.", some_of(others))


def extract_frames(video: Path, count: int, cache: Path) -> list[Path]:
    """Writes the sharpest frame of each of `count` equal stretches to `cache`/frames, upright."""
    check_spelling(video.absolute())
    folder, key = cache / "frames", fingerprint([video], count)
    if not is_current(folder, key):
        mark_current(folder, None)
        for stale in folder.glob("frame_*.jpg"):
            stale.unlink()
        reader = cv2.VideoCapture(str(video.absolute()), cv2.CAP_FFMPEG)
        try:
            _write_frames(reader, video, count, folder)
        finally:
            reader.release()
        mark_current(folder, key)
    return sorted(folder.glob("frame_*.jpg"))


def _write_frames(reader: cv2.VideoCapture, video: Path, count: int, folder: Path) -> None:
    reader.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    total = int(reader.get(cv2.CAP_PROP_FRAME_COUNT))
    if total <= 0:
        raise InputError(f"{video} is not a whole, readable video. Copy it again, or save it as MP4.")
    if total > MOST_FRAMES:
        raise InputError(f"{video} has {total} frames, and the limit is {MOST_FRAMES}. Trim it: a minute is enough.")
    check_count(min(count, total), video)
    log.info("Choosing %d of the video's %d frames.", min(count, total), total)
    decoded = 0
    for stretch in np.array_split(np.arange(total), min(count, total)):
        candidates, best, sharpest = evenly(stretch.tolist(), _CANDIDATES), None, -1.0
        for index in stretch:
            if not reader.grab():
                break
            decoded += 1
            frame = reader.retrieve()[1] if index in candidates else None
            if frame is not None and (sharpness := _sharpness(frame)) > sharpest:
                best, sharpest = (index, frame), sharpness
        if best:
            jpeg = cv2.imencode(".jpg", best[1], [cv2.IMWRITE_JPEG_QUALITY, 97])[1]
            write_bytes(folder / f"frame_{best[0]:05d}.jpg", jpeg.tobytes())
    if decoded < 0.8 * total:
        raise InputError(f"{video} breaks off after {decoded} of its {total} frames. Copy it again.")


def _sharpness(frame: np.ndarray) -> float:
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    while grey.size > 600_000:  # finer than this, noise and compression outweigh blur
        grey = cv2.pyrDown(grey)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1][0, 0])
