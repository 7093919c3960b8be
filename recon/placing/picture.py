"""A picture of the cameras, the sparse points and the bounds."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from recon.files import atomic_path
from recon.geometry.cameras import Cameras
from recon.geometry.planes import heights, plane_axes
from recon.geometry.vectors import Vectors, unit
from recon.placing.placement import Placement

_SIDE = 1000  # of a panel, which is then halved to smooth its lines
_OBJECT, _ROOM, _CAMERA, _BOUNDS, _SUPPORT = "#d9480f", "#9aa0a6", "#1864ab", "#2b8a3e", "#862e9c"


def write_picture(path: Path, cameras: Cameras, points: Vectors, placement: Placement) -> None:
    """From above and from the side with all cameras, then from the side and close to."""
    sphere, support, up = placement.sphere, placement.support, placement.up
    across = plane_axes(up)[0] if support is None or abs(support[:3] @ up) > 0.9 else support[:3]
    across = unit(across - (across @ up) * up)
    far = 1.1 * max(np.linalg.norm(cameras.centres - sphere.centre, axis=1).max(), sphere.radius)
    own = sphere.holds(points) & (True if support is None else heights(support, points) > 0.01 * sphere.radius)
    panels = [
        ("from above", np.cross(up, across), far),
        ("from the side", up, far),
        ("close to", up, 1.3 * sphere.radius),
    ]
    page = Image.new("RGB", (3 * _SIDE, _SIDE))
    for index, (title, upward, reach) in enumerate(panels):
        axes = np.stack([across, -upward], axis=1)

        def flat(places: Vectors, axes: np.ndarray = axes, reach: float = reach) -> list:
            return (((places - sphere.centre) @ axes / reach + 1) * _SIDE / 2).clip(-1e4, 1e4).tolist()

        draw = ImageDraw.Draw(panel := Image.new("RGB", (_SIDE, _SIDE), "white"))
        for colour, chosen in ((_ROOM, points[~own]), (_OBJECT, points[own])):
            for x, y in flat(chosen):
                draw.rectangle((x - 1, y - 1, x + 1, y + 1), colour)
        tips = cameras.centres + 0.08 * far * cameras.rotations[:, 2]
        for start, end in zip(flat(cameras.centres), flat(tips), strict=True):
            draw.line([*start, *end], _CAMERA, 3)
            draw.circle(start, 7, _CAMERA)
        draw.circle((_SIDE / 2, _SIDE / 2), sphere.radius / reach * _SIDE / 2, outline=_BOUNDS, width=3)
        if support is not None and np.linalg.norm(normal := support[:3] @ axes) > 0.9:
            foot = sphere.centre - heights(support, sphere.centre) * support[:3]
            start, end = flat(foot + np.outer([-reach, reach], axes @ [normal[1], -normal[0]]))
            draw.line([*start, *end], _SUPPORT, 2)
        draw.text((20, 15), title, "black", font_size=32)
        page.paste(panel, (index * _SIDE, 0))
    legend = {"cameras": _CAMERA, "object": _OBJECT, "room": _ROOM, "bounds": _BOUNDS, "support": _SUPPORT}
    for index, (name, colour) in enumerate(legend.items()):
        ImageDraw.Draw(page).text((20 + 170 * index, _SIDE - 50), name, colour, font_size=32)
    with atomic_path(path) as temporary:
        page.reduce(2).save(temporary)
