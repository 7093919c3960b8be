"""Writing a model's images, films and meshes under NeuS's names."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh

from recon.errors import InputError
from recon.experiment.edits import replacing
from recon.experiment.folder import Folder
from recon.files import atomic_path, write_bytes
from recon.geometry.cameras import Cameras
from recon.model.model import Model
from recon.model.pictures import Comparison, draw, path_between, to_bytes
from recon.monitor.images import encoded

_FRAMES, _FRAMES_A_SECOND = 60, 30


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())


def mesh_facts(mesh: trimesh.Trimesh, resolution: int) -> dict[str, Any]:
    """Its part of summary.json."""
    return {"faces": len(mesh.faces), "mesh_resolution": resolution}


def write_pictures(folder: Folder, step: int, number: int | None, comparison: Comparison) -> list[Path]:
    """Writes the render above the photo, and the normals. A photo of the split "val" has no number in the case."""
    name = f"{step:08d}_0_{'val' if number is None else number}.png"
    paths = [folder.root / kind / name for kind in ("validations_fine", "normals")]
    with replacing(folder, *paths):
        write_bytes(paths[0], encoded(np.vstack([comparison.render, comparison.photo]), ".png"))
        write_bytes(paths[1], encoded(comparison.normals, ".png"))
    return paths


def write_film(path: Path, model: Model, cameras: Cameras, first: int, last: int) -> None:
    """From one camera to another and back."""
    frames = [to_bytes(draw(model, camera).colour) for camera in path_between(cameras, first, last, _FRAMES)]
    with atomic_path(path) as temporary:
        size = frames[0].shape[1::-1]
        film = cv2.VideoWriter(str(temporary), cv2.VideoWriter.fourcc(*"mp4v"), _FRAMES_A_SECOND, size)
        if not film.isOpened():
            raise InputError(f"{path} cannot be written. Lower --image_resolution, or choose another folder.")
        for frame in frames + frames[::-1]:
            film.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        film.release()
        # The writer reports no failed write, but the index that gives this count comes last.
        if cv2.VideoCapture(str(temporary)).get(cv2.CAP_PROP_FRAME_COUNT) != 2 * len(frames):
            raise OSError("The film is cut off.")
