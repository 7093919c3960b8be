"""Writing a scene as a case in the NeuS layout."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float

from recon.errors import InputError
from recon.geometry.bounds import Sphere
from recon.geometry.cameras import Cameras
from recon.scenes.photos import Photo, take_photos
from recon.scenes.rig import bounding_sphere, in_object_frame, plan_photos
from recon.scenes.scene import Scene
from recon.scenes.surface import Surface, object_surface

_VIEWS_TO_BE_SEEN = 3

Photographer = Callable[[Scene, Surface, Cameras, Float[np.ndarray, "views 4 4"]], Iterator[Photo]]


def write_scene(
    scene: Scene, folder: str | Path, photographer: Photographer = take_photos, suffix: str = ".png"
) -> None:
    """Writes image/, mask/, cameras_sphere.npz and truth.npz into a new folder, which appears only once complete."""
    folder = Path(folder).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Delete it, or generate the scene in another folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", suffix=".partial", dir=folder.parent) as temporary:
        case = Path(temporary) / "case"
        _write_case(scene, case, photographer, suffix)
        if folder.exists() and not any(folder.iterdir()):
            folder.rmdir()
        # Another run may have finished the same scene in the meantime.
        if not folder.exists():
            case.rename(folder)


def _write_case(scene: Scene, folder: Path, photographer: Photographer, suffix: str) -> None:
    subject = object_surface(scene)
    cameras, poses = plan_photos(scene, subject.vertices)
    sightings = np.zeros(len(subject.vertices), int)
    for view, photo in enumerate(photographer(scene, subject, cameras, poses)):
        _write_image(folder / "image" / f"{view:03d}{suffix}", cv2.cvtColor(photo.image, cv2.COLOR_RGB2BGR))
        _write_image(folder / "mask" / f"{view:03d}.png", photo.mask)
        sightings += photo.sees
    np.savez(
        folder / "truth.npz",
        vertices=subject.vertices,
        faces=subject.faces.astype(np.uint32),
        seen=sightings[subject.faces].min(1) >= _VIEWS_TO_BE_SEEN,
    )

    centre, radius = bounding_sphere(subject.vertices)
    scale = Sphere(centre, radius * scene.sphere).to_world
    matrices: dict = {}
    for view, projection in enumerate(in_object_frame(cameras, poses).projections):
        matrices |= {f"world_mat_{view}": np.vstack([projection, [0, 0, 0, 1]]), f"scale_mat_{view}": scale}
    np.savez(folder / "cameras_sphere.npz", **matrices)


def _write_image(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # cv2.imwrite cannot open every Unicode path on Windows.
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
