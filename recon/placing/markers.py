"""A printed sheet of ArUco markers round the object, which gives the scale and the table."""

import logging
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from recon.capture.develop import Frame, filled_box, frame_cameras
from recon.capture.photos import evenly, in_parallel
from recon.errors import InputError
from recon.files import atomic_path
from recon.geometry.epipolar import ray_directions, triangulate
from recon.geometry.planes import Plane, fit_plane, heights
from recon.geometry.vectors import unit
from recon.placing.survey import Survey

log = logging.getLogger(__name__)
PAGE_MM = (210, 279)  # fits both A4 and Letter
PIXELS_PER_MM = 10
_MARKER_MM, _PITCH_MM, _COLUMNS, _ROWS = 24, 31, 6, 8
_FIRST_ID = 150  # clear of the low ids that other boards use
_FEWEST_MARKERS, _MEGAPIXELS = 4, 2.1
# The markers' centres, from the page's top left corner.
CENTRES_MM = np.array(
    [
        np.divide(PAGE_MM, 2) + _PITCH_MM * np.subtract((column, row), ((_COLUMNS - 1) / 2, (_ROWS - 1) / 2))
        for row in range(_ROWS)
        for column in range(_COLUMNS)
        if row in (0, _ROWS - 1) or column in (0, _COLUMNS - 1)
    ]
)


@dataclass(frozen=True)
class Sheet:
    millimetres_per_unit: float  # if it was printed at full size
    plane: Plane


def _dictionary() -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)


def draw_marker_sheet() -> UInt8[np.ndarray, "height width"]:
    page, side = np.full(np.multiply(PAGE_MM[::-1], PIXELS_PER_MM), 255, np.uint8), _MARKER_MM * PIXELS_PER_MM
    for index, (left, top) in enumerate(np.round(CENTRES_MM * PIXELS_PER_MM - side / 2).astype(int)):
        page[top : top + side, left : left + side] = _dictionary().generateImageMarker(_FIRST_ID + index, side)
    # Dots make the paper visible to stereo.
    inner = np.array([CENTRES_MM.min(0) + 17, CENTRES_MM.max(0) - 17]) * PIXELS_PER_MM
    random = np.random.default_rng(0)
    for x, y in random.uniform(inner[0], inner[1] - [0, 180], (2500, 2)).astype(int).tolist():
        cv2.circle(page, (x, y), int(random.integers(4, 13)), (int(random.integers(60, 200)),), -1)
    left, row = (PAGE_MM[0] - 100) // 2 * PIXELS_PER_MM, int(inner[1, 1]) - 30
    page[row : row + 20, left : left + 100 * PIXELS_PER_MM] = 0
    cv2.putText(
        page, "Print at 100%. This bar is 100 mm long.", (left, row - 40), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (0,), 3
    )
    return page


def write_marker_sheet(path: Path) -> None:
    """Writes the sheet as PDF or PNG, by the suffix."""
    if path.suffix.lower() not in (".pdf", ".png"):
        raise InputError(f"{path} is neither .pdf nor .png. Give the marker sheet one of those suffixes.")
    try:
        with atomic_path(path) as temporary:
            Image.fromarray(draw_marker_sheet()).save(temporary, dpi=(25.4 * PIXELS_PER_MM,) * 2)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another place.") from error


def _detect(grey: UInt8[np.ndarray, "height width"]) -> dict[int, Float[np.ndarray, " 2"]]:
    """The markers' centres, where their diagonals cross: unlike the corners, blur and glare leave those in place."""
    options = cv2.aruco.DetectorParameters()
    options.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    outlines, ids, _ = cv2.aruco.ArucoDetector(_dictionary(), options).detectMarkers(grey)
    centres = {}
    for outline, index in zip(outlines, [] if ids is None else ids.ravel() - _FIRST_ID, strict=True):
        if 0 <= index < len(CENTRES_MM):
            a, b, c, d = np.column_stack([outline.reshape(4, 2), np.ones(4)])
            crossing = np.cross(np.cross(a, c), np.cross(b, d))
            centres[int(index)] = crossing[:2] / crossing[2]
    return centres


def find_sheet(survey: Survey) -> Sheet | None:
    if not any(len(_detect(grey)) >= 2 for grey in evenly(survey.greys, 8)):
        return None
    frames = [Frame.of(frame.view, filled_box(frame.view), _MEGAPIXELS) for frame in survey.frames]
    found = in_parallel(lambda frame: _detect(frame.develop("L")[0]), frames)
    views = np.array([view for view, centres in enumerate(found) for _ in centres], np.intp)
    ids = np.array([index for centres in found for index in centres], np.intp)
    cameras = frame_cameras(frames)
    rays = ray_directions(cameras, views, np.reshape([pixel for each in found for pixel in each.values()], (-1, 2)))
    origins, kept = cameras.centres[views], np.ones(len(ids), bool)
    for _ in range(3):
        points, firmness = np.zeros((len(CENTRES_MM), 3)), np.zeros(len(CENTRES_MM))
        placed = triangulate(origins[kept], rays[kept], ids[kept])
        points[: len(placed[0])], firmness[: len(placed[0])] = placed
        misses = np.linalg.norm(unit(points[ids] - origins) - rays, axis=1)
        kept = misses <= 4 * np.median(misses)
    firm = np.flatnonzero(firmness > np.radians(10) ** 2)
    if len(firm) >= _FEWEST_MARKERS:
        first, second = firm[np.array(np.triu_indices(len(firm), 1))]
        printed, seen = (np.linalg.norm(each[first] - each[second], axis=1) for each in (CENTRES_MM, points))
        scale = float(np.median((printed / seen)[printed >= np.median(printed)]))
        if np.median(np.abs(seen * scale - printed)) < 1:
            log.info("Found %d of the sheet's markers: one unit is %.5g mm.", len(firm), scale)
            plane = fit_plane(points[firm], firmness[firm])
            return Sheet(scale, plane * np.sign(np.median(heights(plane, origins))))
    log.warning("The marker sheet gives no scale. It must lie flat, move with the object and show in many photos.")
    return None
