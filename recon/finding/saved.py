"""Found outlines as mask files in the run's folder, which a user may correct or copy into the case."""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from recon.capture.develop import Frame, mapped
from recon.capture.listing import entries
from recon.capture.masks import Mask, Masks, aligned
from recon.capture.photos import in_parallel
from recon.capture.remembered import fingerprint
from recon.capture.views import View
from recon.files import write_bytes
from recon.geometry.lens import resizing

log = logging.getLogger(__name__)
Drawn = tuple[Frame, UInt8[np.ndarray, "height width"]]
_KNOT_STEP = 16  # distortion is computed this many pixels apart and interpolated


@dataclass(frozen=True)
class SavedMasks:
    folder: Path
    views: list[View]

    def read(self, key: str) -> Masks:
        """With the user's corrections. Empty unless all are there, and were found for `key`."""
        paths = self._paths()
        if self._record().get("key") != key or not all(path.is_file() for path in paths):
            return {}
        pairs = zip(self.views, paths, strict=True)
        return {view.photo.path: Mask(aligned(path, view.photo)) for view, path in pairs}

    def write(self, key: str, draw: Callable[[View], Drawn | None]) -> None:
        self.clear()

        def save(view_and_path: tuple[View, Path]) -> None:
            view, path = view_and_path
            drawn = draw(view)
            pixels = _on_photo(*drawn) if drawn else np.zeros(view.photo.size[::-1], np.uint8)
            write_bytes(path, cv2.imencode(".png", pixels)[1].tobytes())

        in_parallel(save, zip(self.views, self._paths(), strict=True))
        write_bytes(self._record_path, json.dumps({"key": key, "digest": self._digest()}).encode())

    def clear(self) -> None:
        """Masks that are not as they were written are kept under another name."""
        if not entries(self.folder) or self._record().get("digest") == self._digest():
            shutil.rmtree(self.folder, ignore_errors=True)
            return
        names = (self.folder.with_name(f"{self.folder.name}.edited.{number}") for number in count(1))
        kept = self.folder.rename(next(name for name in names if not name.exists()))
        log.warning("The masks in the run's folder were changed since they were found. They are now in %s.", kept.name)

    @property
    def _record_path(self) -> Path:
        return self.folder / ".found.json"

    def _record(self) -> dict[str, str]:
        try:
            return json.loads(self._record_path.read_bytes())
        except OSError, ValueError:
            return {}

    def _digest(self) -> str:
        return fingerprint(sorted(path for path in self.folder.rglob("[!.]*") if path.is_file()))

    def _paths(self) -> list[Path]:
        """Under names that `find_masks` pairs with the photos."""
        photos = [view.photo.path for view in self.views]
        is_nested = len({photo.parent for photo in photos}) > 1
        stems = Counter(photo.with_suffix("") for photo in photos)
        return [
            self.folder
            / (photo.parent.name if is_nested else "")
            / (f"{photo.stem}.png" if stems[photo.with_suffix("")] == 1 else f"{photo.name}.mask.png")
            for photo in photos
        ]


def _on_photo(frame: Frame, mask: UInt8[np.ndarray, "height width"]) -> UInt8[np.ndarray, "tall wide"]:
    """Undoes `Frame.develop`."""
    view = frame.view
    width, height = frame.whole
    knots = [(np.arange(-1, length // _KNOT_STEP + 2) + 0.5) * _KNOT_STEP - 0.5 for length in (width, height)]
    pixels = np.stack(np.meshgrid(*knots), -1)
    rays = mapped(np.linalg.inv(resizing(view.photo.size, frame.whole) @ view.intrinsics), pixels.reshape(-1, 2))
    rays = view.distortion.remove(rays) if view.distortion else rays
    coarse = np.nan_to_num(mapped(frame.intrinsics, rays), nan=-1e4).reshape(pixels.shape).astype(np.float32)
    window = np.s_[_KNOT_STEP : _KNOT_STEP + height, _KNOT_STEP : _KNOT_STEP + width]
    x, y = (cv2.resize(axis, None, fx=_KNOT_STEP, fy=_KNOT_STEP)[window] for axis in cv2.split(coarse))
    # The rim is carried a little way out, so that an object that leaves the frame does not end there.
    margin = 4
    whole = cv2.remap(np.pad(mask, margin, "edge"), x + margin, y + margin, cv2.INTER_LINEAR)
    return cv2.resize(whole, view.photo.size)
