"""A fitted signal: an encoder and a small decoder, and the file that holds them."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Float32
from numpy.typing import ArrayLike
from pydantic import TypeAdapter
from torch import Tensor, nn

from recon.encoding.encoder import Encoder, attending_once
from recon.encoding.settings import MOST_RESOLUTION
from recon.errors import InputError
from recon.fitting.settings import FitEncoderSettings, FitSettings
from recon.kernels.mlp import Loss, MlpPlan, mlp, mlp_loss
from recon.model.archive import read_archive, write_archive

FORMAT_VERSION = 1
_CHUNK = 8192  # points whose features still fit the processor's cache


@dataclass(frozen=True)
class Domain:
    """What a model is a function of, and what it gives."""

    extent: tuple[float, ...]  # an image's width and height in pixels, or the sides of a mesh's cube in its units
    channels: dict[str, int]  # the outputs in order, by map
    lower: tuple[float, ...] | None = None  # the first corner of a mesh's cube

    @property
    def outputs(self) -> int:
        return sum(self.channels.values())


def encoder_settings(settings: FitSettings, domain: Domain) -> FitEncoderSettings:
    """With the resolutions that `pixels_per_cell` asks for."""
    encoder = settings.encoder
    if domain.lower is not None or not settings.pixels_per_cell:
        return encoder
    scale = max(domain.extent) / settings.pixels_per_cell / max(encoder.resolutions)
    resolutions = tuple(max(2, round(size * scale)) for size in encoder.resolutions)
    if max(resolutions) > MOST_RESOLUTION:
        raise InputError(
            f"The image would need a grid {max(resolutions):,} cells long, and {MOST_RESOLUTION:,} is the most. "
            "Raise fit.pixels_per_cell."
        )
    return replace(encoder, resolutions=resolutions)


class FittedModel(nn.Module):
    def __init__(self, settings: FitSettings, domain: Domain) -> None:
        super().__init__()
        self.settings, self.domain = settings, domain
        self.encoder = Encoder(encoder_settings(settings, domain), domain.extent, smooth=False)
        hidden = (settings.d_hidden,) * settings.n_layers
        self.plan = MlpPlan((self.encoder.plan.columns, *hidden, domain.outputs), settings.activation)
        weights = torch.zeros(self.plan.length)
        for matrix, bias in self.plan.views(weights):
            for part in (matrix, bias):
                part.uniform_(-1, 1).div_(math.sqrt(len(matrix)))  # as torch's Linear starts
        self.decoder = nn.Parameter(weights)

    @property
    def parameter_count(self) -> int:
        decoder = sum(matrix.numel() + len(bias) for matrix, bias in self.plan.views(self.decoder))
        return decoder + sum(math.prod(table.shape) for table in self.encoder.plan.tables)

    def loss(self, points: Float[Tensor, "n d"], targets: Float[Tensor, "n outputs"], loss: Loss) -> Float[Tensor, ""]:
        return mlp_loss(self.plan, self.decoder, self.encoder(points)[0], targets, loss)

    @torch.no_grad()
    def forward(self, points: Float[Tensor, "n d"]) -> Float[Tensor, "n outputs"]:
        """At points in [-1, 1]^d. Distances are in sides of the cube."""
        chunks = (chunk.to(self.decoder.device) for chunk in points.split(_CHUNK))
        with attending_once(self):
            return torch.cat([mlp(self.plan, self.decoder, self.encoder(at)[0]).to(points.device) for at in chunks])

    def query(self, coordinates: ArrayLike) -> Float32[np.ndarray, "*batch outputs"]:
        """Images: values from 0 to 1 at (u, v), from (0, 0) at the top left corner to (1, 1) at the bottom right.

        Meshes: the signed distance, positive outside, at (x, y, z), both in the mesh's own units.
        """
        given, (extent, lower) = np.asarray(coordinates, float), (self.domain.extent, self.domain.lower)
        if given.shape[-1:] != (len(extent),):
            raise InputError(f"This model takes coordinates of shape [..., {len(extent)}], not {list(given.shape)}.")
        if not np.isfinite(given).all():
            raise InputError("Some coordinates are not finite. Leave them out.")
        unit = (given if lower is None else (given - lower) / extent).reshape(-1, len(extent))
        values = self(torch.from_numpy(unit * 2 - 1).float()).numpy()
        if lower is None:
            values = values.clip(0, 1)
        else:
            values = (values + np.linalg.norm(unit - unit.clip(0, 1), axis=1, keepdims=True)) * extent[0]
        return values.astype(np.float32).reshape(*given.shape[:-1], self.domain.outputs)


def save_model(model: FittedModel, path: Path) -> None:
    """The tables are stored in half precision, with attention applied once and for all."""
    settings = replace(model.settings, encoder=replace(model.settings.encoder, attention=False, bands_shared=False))
    weights = {f"encoder.bands.{at}.table": table.half() for at, table in enumerate(model.encoder.tables())}
    stored = {
        "fit_version": FORMAT_VERSION,
        "settings": asdict(settings),
        "domain": asdict(model.domain),
        # Copies, because a view would bring the optimiser's whole buffer with it.
        "weights": {
            name: own.detach().to("cpu", copy=True) for name, own in {**weights, "decoder": model.decoder}.items()
        },
    }
    write_archive(stored, path)


def load_model(path: Path | str, device: torch.device | str = "cpu") -> FittedModel:
    """Reads a fit's model.pth, without running any code from it."""
    try:
        stored = read_archive(path)
        if stored["fit_version"] != FORMAT_VERSION:
            raise ValueError(f"it has format {stored['fit_version']}, and this recon reads {FORMAT_VERSION}")
        settings, domain = TypeAdapter(tuple[FitSettings, Domain]).validate_python(
            (stored["settings"], stored["domain"])
        )
        model = FittedModel(settings, domain)
        model.load_state_dict(stored["weights"])
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise InputError(f"{path} is not a fitted model ({cause}). Give the model.pth of --mode fit.") from error
    return model.to(device)
