"""The sizes of the networks, under NeuS's key names."""

from dataclasses import dataclass
from typing import Literal

from recon.errors import InputError, require_ranges

_WIDTH, _DEPTH, _OCTAVES = (1, 1024), (1, 16), (0, 20)


@dataclass(frozen=True)
class SdfSettings:
    # residual: a small decoder of model.encoder's features corrects the start; mlp: the papers' deep networks
    kind: Literal["residual", "mlp"] = "residual"
    d_hidden: int = 32  # the width of the SDF decoder
    n_layers: int = 1  # hidden layers
    d_out: int = 9  # the distance, and the geometry feature that the colour network gets
    residual_scale: float = 0.02  # residual: the decoder's output is multiplied by this
    # true marks a conf as NeuS's: keys that it leaves out then take [NeuS's values](method.md#the-published-baselines)
    geometric_init: bool = False
    d_in: Literal[3] | None = None  # mlp: 3 reads the position alone; null reads model.encoder too
    multires: int = 0  # mlp: octaves of the position's encoding
    displacement_multires: int = 0  # mlp: further octaves, for HF-NeuS's displacement network; 0 for none
    skip_in: tuple[int, ...] = ()  # mlp: the layers that get the input again
    bias: float = 0.5  # the radius of the sphere that model.start = sphere begins with
    scale: float = 1.0  # mlp: positions are multiplied by this, and distances divided
    weight_norm: bool = False  # mlp: learn each row's length apart from its direction

    def __post_init__(self) -> None:
        ranges = {"multires": _OCTAVES, "displacement_multires": _OCTAVES, "bias": (0.01, 10), "scale": (0.01, 100)}
        ranges |= {"d_hidden": _WIDTH, "n_layers": _DEPTH, "d_out": (2, 1025), "skip_in": (1, self.n_layers)}
        ranges |= {"residual_scale": (1e-4, 10)}
        require_ranges(self, "model.sdf_network", **ranges)
        deep = {"d_in": self.d_in, "multires": self.multires, "skip_in": self.skip_in}
        if self.kind != "mlp" and (key := next((key for key, used in deep.items() if used), None)):
            raise InputError(f"model.sdf_network.{key} needs model.sdf_network.kind = mlp. Set that too.")
        if self.displacement_multires and self.d_in is None:
            raise InputError("model.sdf_network.displacement_multires works without tables. Set d_in = 3.")


@dataclass(frozen=True)
class ColourSettings:
    # reflectance: paint under shared light, with reflections; planes: a free network on tri-planes; mlp: NeuS's;
    # auto: reflectance where the start had to be shaped, and planes where stereo found it
    kind: Literal["auto", "reflectance", "planes", "mlp"] = "auto"
    d_hidden: int = 32  # the width of the colour network
    n_layers: int = 2  # hidden layers
    resolutions: tuple[int, ...] = (64, 384)  # of its own tri-planes; paint in the geometry's would emboss the surface
    paint_grids: tuple[int, ...] = (
        12,
        32,
    )  # reflectance: sides of its coarse paint's grids; the first is the material's
    shading_grids: tuple[int, ...] = (4, 10)  # reflectance: of the light, by the normal
    environment_grids: tuple[int, ...] = (6, 16, 40)  # reflectance: of the room, by the mirror direction
    d_feature: int | None = None  # if given, it must be sdf_network.d_out - 1
    mode: Literal["idr", "no_view_dir", "no_normal"] = "idr"  # mlp: which input is left out
    multires_view: int = 4  # mlp: octaves of the direction's encoding
    weight_norm: bool = False  # mlp: as for the SDF
    squeeze_out: bool = True  # mlp: end with a sigmoid
    d_in: Literal[6, 9] = 9  # follows from mode; accepted for NeuS's confs
    d_out: Literal[3] = 3  # accepted for NeuS's confs

    def __post_init__(self) -> None:
        ranges = {"d_hidden": _WIDTH, "n_layers": (0, 16), "resolutions": (2, 4096), "multires_view": _OCTAVES}
        grids = dict.fromkeys(("paint_grids", "shading_grids", "environment_grids"), (2, 256))
        require_ranges(self, "model.rendering_network", **ranges, **grids)
        if empty := next((key for key in grids if not getattr(self, key)), None):
            raise InputError(f"model.rendering_network.{empty} is empty. Give at least one size.")


@dataclass(frozen=True)
class BackgroundSettings:
    D: int = 8  # hidden layers of the NeRF++ background
    W: int = 256  # their width
    skips: tuple[int, ...] = (4,)  # the layers after which it gets its input again
    multires: int = 10  # octaves of the position's encoding
    multires_view: int = 4  # octaves of the direction's
    use_viewdirs: Literal[True] = True  # accepted for NeuS's confs
    d_in: Literal[4] = 4  # accepted for NeuS's confs
    d_in_view: Literal[3] = 3  # accepted for NeuS's confs
    output_ch: Literal[4] = 4  # accepted for NeuS's confs

    def __post_init__(self) -> None:
        ranges = {"D": _DEPTH, "W": (2, 1024), "skips": (0, 15), "multires": _OCTAVES, "multires_view": _OCTAVES}
        require_ranges(self, "model.nerf", **ranges)


@dataclass(frozen=True)
class VarianceSettings:
    learned: bool = False  # learn s, or VolSDF's 1 / beta, instead of following train.blur
    init_val: float = 0.3  # it then starts at exp(10 init_val)

    def __post_init__(self) -> None:
        require_ranges(self, "model.variance_network", init_val=(-1, 1))
