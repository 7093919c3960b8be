"""TensorBoard's curves and images."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from recon.training.pictures import Comparison


class Board:
    def __init__(self, folder: Path, step: int, conf: str) -> None:
        """What an earlier run logged after `step` is dropped, so that a resumed run continues its curves."""
        self.writer = SummaryWriter(str(folder), purge_step=step + 1)
        self.writer.add_text("Settings", "".join(f"    {line}\n" for line in conf.splitlines()), step + 1)

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        for tag, value in values.items():
            self.writer.add_scalar(tag, value, step)

    def images(self, step: int, view: Comparison) -> None:
        error = np.abs(view.photo.astype(int) - view.render) * (view.mask[..., None] > 127) * 4
        images = {"photo": view.photo, "render": view.render, "normals": view.normals, "error": error.clip(0, 255)}
        for name, image in images.items():
            self.writer.add_image(f"Validation/{name}", image.astype(np.uint8), step, dataformats="HWC")

    def close(self) -> None:
        self.writer.close()
