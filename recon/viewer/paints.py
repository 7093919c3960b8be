"""The colours that a solid can be shown in."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from recon.exporting.layout import Layout
from recon.mesh.triangles import vertex_normals
from recon.printing.printability import OVERHANG_DEGREES, on_thin_walls, overhangs
from recon.printing.swatches import Colours
from recon.viewer.drawing import GREY


class Paint(NamedTuple):
    colours: Callable[[Layout], Colours]  # of the vertices
    key: str = ""


def _marked(is_marked: Bool[np.ndarray, " vertices"], colour: tuple[int, int, int]) -> Colours:
    return np.where(is_marked[:, None], colour, GREY).astype(np.uint8)


def _photos(layout: Layout) -> Colours:
    return layout.solid.swatches.at(layout.shell.vertices)


def _plain(layout: Layout) -> Colours:
    return np.full(layout.shell.vertices.shape, GREY, np.uint8)


def _thin_walls(layout: Layout) -> Colours:
    return _marked(on_thin_walls(*layout.placed, layout.settings), (230, 0, 160))


def _overhangs(layout: Layout) -> Colours:
    vertices, faces = layout.placed
    return _marked(np.bincount(faces[overhangs(vertices, faces)].ravel(), minlength=len(vertices)) > 0, (255, 130, 0))


def _unseen(layout: Layout) -> Colours:
    seen = layout.solid.placement.sight.sees_surface(layout.shell.vertices, vertex_normals(*layout.shell))
    return _marked(~seen, (40, 90, 255))


PAINTS = {
    "Photos": Paint(_photos),
    "Plain": Paint(_plain),
    "Thin walls": Paint(_thin_walls, "Pink: too thin to print at this size."),
    "Overhangs": Paint(_overhangs, f"Orange: leans past {OVERHANG_DEGREES}°, and needs supports."),
    "Unseen parts": Paint(_unseen, "Blue: fewer than two photos show it, so it is a guess or a cut."),
}
