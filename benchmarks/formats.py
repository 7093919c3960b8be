"""Writing a case in NeuS's layout again in the other formats, and laying the marker sheet under its object."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np

from benchmarks.colmap_files import write_model
from recon.capture.formats import neus
from recon.capture.views import View, cameras_of
from recon.placing.markers import PAGE_MM, PIXELS_PER_MM, draw_marker_sheet
from recon.posing.apart import call_apart

FORMATS = ("colmap_text", "colmap_binary", "transforms", "middlebury", "llff")


def views_of(case: Path) -> list[View]:
    return neus.read(case, case / "cameras_sphere.npz").views


def write_format(views: list[View], kind: str, folder: Path) -> Path:
    """Copies the photos to `folder`/images and writes their cameras beside it. LLFF loses the principal point."""
    (folder / "images").mkdir(parents=True)
    for view in views:
        shutil.copyfile(view.photo.path, folder / "images" / view.photo.path.name)
    if kind == "transforms":
        (folder / "transforms.json").write_text(json.dumps({"frames": list(map(_frame, views))}, indent=1))
    elif kind == "middlebury":
        rows = [np.r_[view.intrinsics.flat, view.rotation.flat, -view.rotation @ view.centre] for view in views]
        lines = [" ".join([view.photo.path.name, *map(str, row)]) for view, row in zip(views, rows, strict=True)]
        (folder / "case_par.txt").write_text("\n".join([str(len(views)), *lines, ""]), "utf-8")
    elif kind == "llff":
        np.save(folder / "poses_bounds.npy", np.array(list(map(_llff_row, views))))
    else:
        _write_colmap(views, folder / "sparse" / "0", kind == "colmap_text")
    return folder


def _from_corner(view: View) -> list[float]:
    return [*np.diag(view.intrinsics)[:2], *(view.intrinsics[:2, 2] + 0.5)]


def _frame(view: View) -> dict:
    pose = np.vstack([np.c_[view.rotation.T * [1, -1, -1], view.centre], [0, 0, 0, 1]])
    lens = dict(zip(("fl_x", "fl_y", "cx", "cy", "w", "h"), [*_from_corner(view), *view.photo.size], strict=True))
    return {"file_path": f"images/{view.photo.path.name}", "transform_matrix": pose.tolist(), **lens}


def _llff_row(view: View) -> np.ndarray:
    right, down, forward = view.rotation
    return np.r_[np.c_[down, right, -forward, view.centre, [*view.photo.size[::-1], view.intrinsics[0, 0]]].flat, 1, 2]


def _write_colmap(views: list[View], folder: Path, as_text: bool) -> None:
    photos = [
        (view.photo.path.name, view.photo.size, _from_corner(view), np.c_[view.rotation, -view.rotation @ view.centre])
        for view in views
    ]
    call_apart(write_model, photos, folder, as_text)


def lay_sheet(case: Path, folder: Path) -> Path:
    """Writes the photos of a case with masks, in millimetres and standing on Z = 0, as if it stood on the sheet."""
    folder.mkdir(parents=True)
    views, page = views_of(case), cv2.resize(draw_marker_sheet(), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    step = 2 / PIXELS_PER_MM
    to_table = np.array([[step, 0, (step - PAGE_MM[0]) / 2], [0, -step, (PAGE_MM[1] - step) / 2], [0, 0, 0], [0, 0, 1]])
    layers = np.dstack([page * 0.7 + 25, np.ones_like(page)]).astype(np.float32)
    masks = sorted((case / "mask").iterdir())
    for view, projection, mask in zip(views, cameras_of(views).resized(3).projections, masks, strict=True):
        fine = cv2.warpPerspective(layers, projection @ to_table, tuple(3 * length for length in view.photo.size))
        paper = cv2.resize(fine, view.photo.size, interpolation=cv2.INTER_AREA)
        paper *= 1 - cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE)[..., None] / 255
        photo = cv2.imread(str(view.photo.path)) * (1 - paper[..., 1:]) + paper[..., :1]
        cv2.imwrite(str(folder / view.photo.path.name), photo.round().astype(np.uint8))
    return folder
