"""TensorBoard's curves, images, mesh and settings."""

import logging
import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import google_crc32c
import numpy as np
from tensorboard.compat.proto import event_pb2
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import summary
from trimesh import transform_points

from recon.encoding.encoder import Encoder
from recon.mesh.ply import vertex_colours
from recon.monitor.events import Event, Measured, Meshed, Validated
from recon.monitor.images import bands, panels
from recon.printing.placement import upright_axes

log = logging.getLogger(__name__)

_Z_UP_TO_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
_LOOK = {
    "lights": [
        {"cls": "AmbientLight", "color": "#ffffff", "intensity": 0.7},
        {"cls": "DirectionalLight", "color": "#ffffff", "intensity": 0.7, "position": [1, 2, 2]},
    ],
}


class Board:
    """A listener. It falls silent when the disk is full.

    It writes the log itself. The thread of TensorBoard's own writer prints a traceback on a full disk, and holds the
    interpreter for checksums in plain Python, which take up to 1% of a run.
    """

    def __init__(self, folder: Path, step: int, conf: str) -> None:
        """What an earlier command logged after `step` is dropped, so that a resumed run continues its curves."""
        self.path: Path | None = folder / f"events.out.tfevents.{time.time():.6f}"
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._append(step + 1, [{"file_version": "brain.Event:2"}, {"session_log": restart}])
        # Indented, Markdown leaves it as text.
        text = "".join(f"    {line}\n" for line in conf.splitlines())
        self._append(step, [{"summary": summary.text("Settings", text.encode(errors="replace").decode())}])

    def __call__(self, event: Event) -> None:
        self._append(event.step, ({"summary": each} for each in _summaries(event)))

    def _append(self, step: int, contents: Iterable[dict[str, object]]) -> None:
        if self.path is None:
            return
        events = (event_pb2.Event(wall_time=time.time(), step=step, **content) for content in contents)
        try:
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                file.writelines(_record(event.SerializeToString()) for event in events)
        except OSError as error:
            log.warning("TensorBoard's log ends here, because it could not be written (%s).", error)
            self.path = None


def _record(content: bytes) -> bytes:
    """A TFRecord: the length and the content, each followed by its masked CRC-32C."""
    parts = [(part, google_crc32c.value(part)) for part in (struct.pack("<Q", len(content)), content)]
    return b"".join(part + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32) for part, crc in parts)


def _summaries(event: Event) -> Iterator[Summary]:
    match event:
        case Measured(_, _, values):
            for tag, value in values.items():
                yield summary.scalar(tag, value)
        case Validated(_, comparison, model):
            for name, image in panels(comparison).items():
                yield summary.image(f"Validation/{name}", image, dataformats="HWC")
            if isinstance(encoder := model.field.encoder, Encoder) and (planes := bands(encoder)) is not None:
                yield summary.image("Planes/bands", planes, dataformats="HWC")
        case Meshed(_, mesh, capture):
            up = -capture.cameras.rotations[0, 1] if capture.up is None else capture.up
            turn = _Z_UP_TO_Y_UP @ upright_axes(up, capture.cameras.centres[0])
            vertices = transform_points(mesh.vertices, np.linalg.inv(capture.to_world)) @ turn.T
            colours, faces = np.array([vertex_colours(mesh)]), np.array([mesh.faces])
            yield summary.mesh("Mesh", vertices[None], colours, faces, _LOOK)
