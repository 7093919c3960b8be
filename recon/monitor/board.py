"""TensorBoard's curves, images, mesh, settings and HParams."""

import json
import logging
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from tensorboard.compat.proto import event_pb2
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import summary
from trimesh import transform_points

from recon.encoding.encoder import Encoder
from recon.mesh.ply import vertex_colours
from recon.metrics.images import psnr
from recon.monitor.events import Event, Measured, Meshed, Validated
from recon.monitor.images import bands, panels
from recon.printing.placement import upright_axes

log = logging.getLogger(__name__)

_Z_UP_TO_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
_VERSION = {"file_version": "brain.Event:2"}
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
        self.folder, self.name, self.is_silent = folder, _new_name(), False
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._append("log", step + 1, [_VERSION, {"session_log": restart}])
        # Indented, Markdown leaves it as text.
        text = "".join(f"    {line}\n" for line in conf.splitlines())
        self._append("log", step, [{"summary": summary.text("Settings", _legible(text))}])

    def __call__(self, event: Event) -> None:
        self._append("log", event.step, ({"summary": each} for each in _summaries(event)))

    def describe(self, settings: Mapping[str, Any]) -> None:
        """Gives the run its row among the HParams, whose metrics are the last points of its curves.

        TensorBoard keeps the first row that it reads of a run, so each has a file of its own, which the next replaces.
        """
        values = {key: _hyperparameter(value) for key, value in settings.items()}
        with suppress(OSError):
            for earlier in self.folder.glob("events.out.tfevents.*.hparams"):
                earlier.unlink()
        # Without an id of its own, the row is named after the run's folder.
        self._append("hparams", 0, [_VERSION, {"summary": hparams_pb(values, trial_id="")}])

    def _append(self, suffix: str, step: int, contents: Iterable[Mapping[str, object]]) -> None:
        """TensorBoard reads files in the order of their names, and follows only the last: "log" after "hparams"."""
        self.is_silent = self.is_silent or not _append(self.folder / f"{self.name}.{suffix}", step, contents)


def log_scores(folder: Path, step: int, scores: Mapping[str, float]) -> None:
    """Adds an evaluation's scores to a finished run's log."""
    summaries = [{"summary": summary.scalar(f"Evaluation/{name}", score)} for name, score in scores.items()]
    _append(folder / f"{_new_name()}.log", step, [_VERSION, *summaries])


def _new_name() -> str:
    return f"events.out.tfevents.{time.time():.6f}"


def _hyperparameter(value: Any) -> float | str:
    """TensorBoard takes only numbers, booleans and text."""
    if isinstance(value, int | float):
        return value
    return _legible(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _legible(text: str) -> str:
    return text.encode(errors="replace").decode()


def _append(path: Path, step: int, contents: Iterable[Mapping[str, object]]) -> bool:
    """Returns whether the events could be written."""
    events = (event_pb2.Event(wall_time=time.time(), step=step, **content) for content in contents)
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.writelines(_record(event.SerializeToString()) for event in events)
    except OSError as error:
        log.warning("TensorBoard's log ends here, because it could not be written (%s).", error)
        return False
    return True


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
            if (comparison.mask > 127).any():
                yield summary.scalar("Validation/psnr", psnr(comparison.render, comparison.photo, comparison.mask))
            for name, image in panels(comparison).items():
                yield summary.image(f"Validation/{name}", image, dataformats="HWC")
            encoder = model.field.encoder
            if isinstance(encoder, Encoder) and (planes := bands(encoder, model.settings.encoder)) is not None:
                yield summary.image("Planes/bands", planes, dataformats="HWC")
        case Meshed(_, mesh, capture):
            up = -capture.cameras.rotations[0, 1] if capture.up is None else capture.up
            turn = _Z_UP_TO_Y_UP @ upright_axes(up, capture.cameras.centres[0])
            vertices = transform_points(mesh.vertices, np.linalg.inv(capture.to_world)) @ turn.T
            colours, faces = np.array([vertex_colours(mesh)]), np.array([mesh.faces])
            yield summary.mesh("Mesh", vertices[None], colours, faces, _LOOK)
