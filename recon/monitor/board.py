"""TensorBoard's curves, images, mesh and settings."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from trimesh import transform_points

from recon.mesh.placement import upright_axes
from recon.mesh.ply import vertex_colours
from recon.monitor.events import Event, Measured, Meshed, Validated
from recon.monitor.images import bands, panels

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 5
_Z_UP_TO_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
_LOOK = {
    "lights": [
        {"cls": "AmbientLight", "color": "#ffffff", "intensity": 0.7},
        {"cls": "DirectionalLight", "color": "#ffffff", "intensity": 0.7, "position": [1, 2, 2]},
    ],
}


class Board:
    """A listener. It falls silent when the disk is full."""

    def __init__(self, folder: Path, step: int, conf: str) -> None:
        """What an earlier command logged after `step` is dropped, so that a resumed run continues its curves."""
        self.writer: SummaryWriter | None = SummaryWriter(str(folder), purge_step=step + 1, flush_secs=_FLUSH_SECONDS)
        # Indented, Markdown leaves it as text.
        text = "".join(f"    {line}\n" for line in conf.splitlines())
        self.writer.add_text("Settings", text.encode(errors="replace").decode(), step)

    def __call__(self, event: Event) -> None:
        try:
            if self.writer is not None:
                _write(self.writer, event)
        except OSError as error:
            log.warning("TensorBoard's log ends here, because it could not be written (%s).", error)
            self.close()

    def close(self) -> None:
        writer, self.writer = self.writer, None
        if writer is not None:
            with suppress(OSError):
                writer.close()


def _write(writer: SummaryWriter, event: Event) -> None:
    match event:
        case Measured(step, _, values):
            for tag, value in values.items():
                writer.add_scalar(tag, value, step)
        case Validated(step, comparison, model):
            for name, image in panels(comparison).items():
                writer.add_image(f"Validation/{name}", image, step, dataformats="HWC")
            if model.field.encoder is not None and (planes := bands(model.field.encoder)) is not None:
                writer.add_image("Planes/bands", planes, step, dataformats="HWC")
        case Meshed(step, mesh, capture):
            up = -capture.cameras.rotations[0, 1] if capture.up is None else capture.up
            turn = _Z_UP_TO_Y_UP @ upright_axes(up, capture.cameras.centres[0])
            vertices = transform_points(mesh.vertices, np.linalg.inv(capture.to_world)) @ turn.T
            colours, faces = np.array([vertex_colours(mesh)]), np.array([mesh.faces])
            writer.add_mesh("Mesh", vertices[None], colours, faces, _LOOK, step)
