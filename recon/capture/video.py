"""A video's sharp frames, evenly spread."""

import logging
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from recon.capture.footage import count_packets, decode
from recon.capture.listing import check_count, entries, some_of
from recon.capture.photos import evenly
from recon.capture.remembered import fingerprint, is_current, mark_current
from recon.errors import InputError
from recon.files import write_bytes

log = logging.getLogger(__name__)
MOST_FRAMES = 36_000  # ten minutes at 60 a second
_SUFFIXES = {f".{kind}" for kind in "mp4 mov m4v avi mkv webm 3gp mts m2ts ts mpg mpeg mod dv wmv ogv".split()}  # noqa: SIM905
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
    """Writes the sharpest frame of each of `count` equal stretches to `cache`/frames, as a player shows it."""
    folder, key = cache / "frames", fingerprint([video], count)
    if not is_current(folder, key):
        mark_current(folder, None)
        total = count_packets(video)
        if total > MOST_FRAMES:
            raise InputError(
                f"{video} has {total} frames, and the limit is {MOST_FRAMES}. Trim it: a minute is enough."
            )
        check_count(min(count, total), video)
        log.info("Choosing %d of the video's %d frames.", min(count, total), total)
        # A packet may hold half of an interlaced frame, or one that is never shown.
        if (decoded := _write_frames(video, total, count, folder)) < total - total / count:
            check_count(min(count, decoded), video)
            _write_frames(video, decoded, count, folder)
        mark_current(folder, key)
    return sorted(folder.glob("frame_*.jpg"))


def _write_frames(video: Path, total: int, count: int, folder: Path) -> int:
    """How many of the `total` frames there were."""
    for stale in folder.glob("frame_*.jpg"):
        stale.unlink()
    decoded = 0
    with closing(decode(video)) as frames:
        for stretch in np.array_split(np.arange(total), min(count, total)):
            candidates, best, sharpest = evenly(stretch.tolist(), _CANDIDATES), None, -1.0
            for index, frame in zip(stretch, frames, strict=False):
                decoded += 1
                if index in candidates and (sharpness := _sharpness(frame.grey())) > sharpest:
                    best, sharpest = (index, frame), sharpness
            if best:
                shown = cv2.cvtColor(best[1].shown(), cv2.COLOR_RGB2BGR)
                jpeg = cv2.imencode(".jpg", shown, [cv2.IMWRITE_JPEG_QUALITY, 97])[1]
                write_bytes(folder / f"frame_{best[0]:05d}.jpg", jpeg.tobytes())
    return decoded


def _sharpness(grey: UInt8[np.ndarray, "height width"]) -> float:
    while grey.size > 600_000:  # finer than this, noise and compression outweigh blur
        grey = cv2.pyrDown(grey)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1][0, 0])
