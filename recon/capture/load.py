"""A folder to a `Capture`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from recon.capture.capture import Capture
from recon.capture.settings import CaptureSettings
from recon.errors import InputError
from recon.geometry.cameras import Cameras


def load_capture(folder: Path, settings: CaptureSettings = CaptureSettings(), cache: Path | None = None) -> Capture:  # noqa: B008
    """Read a case in NeuS's layout."""
    files = [folder / name for name in (settings.render_cameras_name, "cameras.npz") if (folder / name).is_file()]
    if not files:
        raise InputError(f"{folder} holds no {settings.render_cameras_name}. Add the camera file.")
    stored = np.load(files[0])
    photos, masks = (sorted(path for path in (folder / name).glob("[!.]*")) for name in ("image", "mask"))
    masks = masks if settings.use_masks else []
    count = sum(key.removeprefix("world_mat_").isdigit() for key in stored)
    if len(photos) != count or len(masks) not in (0, count):
        raise InputError(f"{folder} has {len(photos)} photos, {len(masks)} masks and {count} cameras: make them agree.")
    to_world = stored["scale_mat_0"].astype(float)
    projections = np.stack([(stored[f"world_mat_{view}"] @ to_world)[:3] for view in range(count)])
    projections *= np.sign(np.linalg.det(projections[:, :, :3]))[:, None, None]
    parts = [cv2.decomposeProjectionMatrix(projection)[:3] for projection in projections]
    intrinsics, rotations, centres = (np.stack(part) for part in zip(*parts, strict=True))
    images = _decode(photos, cv2.IMREAD_COLOR_RGB)
    sizes = np.tile(images.shape[2:0:-1], (count, 1))
    cameras = Cameras(intrinsics / intrinsics[:, 2:, 2:], rotations, centres[:, :3, 0] / centres[:, 3], sizes)
    names = tuple(photo.name for photo in photos)
    return Capture(names, cameras, images, _decode(masks, cv2.IMREAD_GRAYSCALE) if masks else None, to_world)


def _decode(paths: list[Path], flags: int) -> np.ndarray:
    def decode(path: Path) -> np.ndarray:
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        if image is None:
            raise InputError(f"{path} is not a readable image. Replace it.")
        return image

    with ThreadPoolExecutor() as pool:
        return np.stack(list(pool.map(decode, paths)))
