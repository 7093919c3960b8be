"""The settings of a fit. The defaults are PEPS's grid-Pink, at a length that suits a CPU."""

from dataclasses import dataclass, field

from recon.encoding.settings import EncoderSettings
from recon.errors import require_ranges
from recon.kernels.mlp import Activation, Loss


@dataclass(frozen=True)
class FitEncoderSettings(EncoderSettings):
    kind: str = "grid"  # grid, hash, lpe, ntc, pe, or for a mesh triplane
    features: int = 17  # channels of each table
    resolutions: tuple[int, ...] = (32,)  # one a band, coarse to fine; for images, see fit.pixels_per_cell
    attention: bool = False  # self-attention inside windows of the tables
    windows: tuple[int, ...] = (4,)  # each band's attention window, or one for all; 0 for none
    bands_shared: bool | None = False  # every band filters the same table; null shares wherever it can
    heads: int = 1  # of attention
    peps_levels: tuple[int, ...] = (3,)  # each band's L, or one for all
    peps_decay: float = 1.0  # the gain of each PEPS level over the one before
    modulation: bool = False  # band b is multiplied by the sinusoids of octaves 2b and 2b + 1
    position: bool = False  # give the decoder the position itself


@dataclass(frozen=True)
class FitSettings:
    encoder: FitEncoderSettings = field(default_factory=FitEncoderSettings)
    pixels_per_cell: float = 4.0  # images: scale the resolutions so that the finest has cells of this size; 0 does not
    d_hidden: int = 64  # the width of the decoder
    n_layers: int = 3  # its hidden layers
    activation: Activation = "gelu"  # gelu, silu or leaky_relu
    loss: Loss | None = None  # l2, l1 or mape; null is l2 for images and mape for a mesh
    end_iter: int = 12000  # steps; the paper takes 120,000
    batch_size: int = 4096  # points a step; the paper takes 60,000
    learning_rate: float = 4e-3  # the decoder's
    table_learning_rate: float = 0.1  # the encoder's
    learning_rate_alpha: float = 0.0  # both rates fall along a cosine to this share; 1 keeps them fixed
    sdf_resolution: int = 512  # meshes: distances are taken, and IoU is measured, at nodes of a lattice of this side
    sdf_samples: int = 2**21  # meshes: the nodes that are trained on, and as many others for IoU
    mesh_resolution: int = 256  # meshes: cells along the side of the decoded mesh's cube

    def __post_init__(self) -> None:
        network = {"d_hidden": (1, 1024), "n_layers": (1, 16), "end_iter": (1, 10**9), "batch_size": (1, 2**20)}
        rates = {"learning_rate": (0, 1), "table_learning_rate": (0, 10), "learning_rate_alpha": (0, 1)}
        mesh = {"sdf_resolution": (16, 1024), "sdf_samples": (1024, 2**26), "mesh_resolution": (16, 1024)}
        require_ranges(self, "fit", pixels_per_cell=(0, 4096), **network, **rates, **mesh)
