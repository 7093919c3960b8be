"""Small cases with a known surface, and ways to spoil them."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from recon.geometry.bounds import Sphere


@dataclass(frozen=True)
class Case:
    """In NeuS's layout."""

    images: list[np.ndarray]
    masks: list[np.ndarray]
    projections: Float[np.ndarray, "views 4 4"]
    bounds: Float[np.ndarray, "4 4"]
    truth: Path

    @classmethod
    def read(cls, folder: Path) -> "Case":
        images, masks = (
            [cv2.imdecode(np.fromfile(path, np.uint8), flags) for path in sorted((folder / kind).iterdir())]
            for kind, flags in (("image", cv2.IMREAD_COLOR), ("mask", cv2.IMREAD_GRAYSCALE))
        )
        matrices = np.load(folder / "cameras_sphere.npz")
        projections = np.stack([matrices[f"world_mat_{view}"] for view in range(len(images))])
        return cls(images, masks, projections, matrices["scale_mat_0"], folder / "truth.npz")

    def write(self, folder: Path) -> Path:
        for kind, pictures in (("image", self.images), ("mask", self.masks)):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            for view, picture in enumerate(pictures):
                cv2.imencode(".png", picture)[1].tofile(folder / kind / f"{view:03d}.png")
        shutil.copyfile(self.truth, folder / "truth.npz")
        matrices: dict = {f"world_mat_{view}": matrix for view, matrix in enumerate(self.projections)}
        matrices |= {f"scale_mat_{view}": self.bounds for view in range(len(self.images))}
        np.savez(folder / "cameras_sphere.npz", **matrices)
        return folder


Change = Callable[[Case], Case]


def _zoom(factor: float, about: Float[np.ndarray, " 2"]) -> Float[np.ndarray, "4 4"]:
    matrix = np.diag([factor, factor, 1, 1])
    matrix[:2, 2] = (1 - factor) * about
    return matrix


def _middle(case: Case) -> Float[np.ndarray, " 2"]:
    return (np.array(case.masks[0].shape[::-1]) - 1) / 2


def _motion(case: Case, degrees: Float[np.ndarray, " 3"], shift: Float[np.ndarray, " 3"]) -> Float[np.ndarray, "4 4"]:
    """About the middle of the bounds, with the shift in their radii."""
    motion = Sphere(np.asarray(shift, float), 1).to_world
    motion[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return case.bounds @ motion @ np.linalg.inv(case.bounds)


def photos(change: Callable[[np.ndarray], np.ndarray]) -> Change:
    return lambda case: replace(case, images=list(map(change, case.images)))


def masks(change: Callable[[np.ndarray], np.ndarray]) -> Change:
    return lambda case: replace(case, masks=list(map(change, case.masks)))


def shrunk(case: Case, width: int) -> Case:
    factor = width / case.masks[0].shape[1]

    def smaller(picture: np.ndarray) -> np.ndarray:
        return cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)

    case = masks(smaller)(photos(smaller)(case))
    return replace(case, projections=_zoom(factor, np.full(2, -0.5)) @ case.projections)


def only(views: slice) -> Change:
    return lambda case: replace(
        case, images=case.images[views], masks=case.masks[views], projections=case.projections[views]
    )


def focal(factor: float) -> Change:
    return lambda case: replace(case, projections=_zoom(factor, _middle(case)) @ case.projections)


def distorted(share: float) -> Change:
    """By a lens that draws the photos inward, by this share at the middle of their longer sides."""

    def change(case: Case) -> Case:
        middle = _middle(case)
        offsets = np.indices(case.masks[0].shape)[::-1].transpose(1, 2, 0) - middle
        places = middle + offsets * (1 + share * np.square(offsets / middle.min()).sum(2, keepdims=True))

        def bent(picture: np.ndarray) -> np.ndarray:
            return cv2.remap(picture, places.astype(np.float32), None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)

        return masks(bent)(photos(bent)(case))

    return change


def shaken(degrees: float) -> Change:
    """Each camera turns about the object by this much, and shifts by as much as that moves the bounds' edge."""

    def change(case: Case) -> Case:
        ways = np.random.default_rng(0).normal(size=(len(case.images), 2, 3))
        ways *= degrees / np.linalg.norm(ways, axis=2, keepdims=True)
        motions = [_motion(case, turn, np.radians(shift)) for turn, shift in ways]
        return replace(case, projections=case.projections @ motions)

    return change


def shuffled(case: Case) -> Case:
    return replace(case, projections=np.random.default_rng(0).permutation(case.projections))


def moved(degrees: float, shift: float) -> Change:
    """Half-way through the photos the object turns on the table, and slides by a share of the bounds' radius."""

    def change(case: Case) -> Case:
        projections = case.projections.copy()
        projections[len(projections) // 2 :] @= _motion(case, np.array([0, 0, degrees]), np.array([shift, 0, 0]))
        return replace(case, projections=projections)

    return change


def grown_masks(pixels: int) -> Change:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(pixels) + 1,) * 2)
    return masks(lambda mask: (cv2.dilate if pixels > 0 else cv2.erode)(mask, disc))


def boxed(mask: np.ndarray) -> np.ndarray:
    return cv2.rectangle(np.zeros_like(mask), cv2.boundingRect(mask), 255, cv2.FILLED)


def masks_of_others(case: Case) -> Case:
    return replace(case, masks=case.masks[3:] + case.masks[:3])


def compressed(image: np.ndarray) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], cv2.IMREAD_COLOR)
