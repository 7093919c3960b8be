"""The conf's `model.neus_renderer` section."""

from dataclasses import dataclass
from typing import Literal

from recon.errors import require_ranges


@dataclass(frozen=True)
class RendererSettings:
    n_samples: int = 2  # sections where a ray enters the solid; for the baselines, even ones along the whole ray
    n_importance: int = 0  # baselines: more sections, drawn from the weights
    up_sample_steps: int = 4  # baselines: in this many rounds
    n_outside: int = 0  # baselines: sections of the NeRF++ background; 0 for no background
    perturb: float = 1.0  # baselines: 0 keeps the samples from moving between steps
    density: Literal["neus", "volsdf", "hf_neus"] = "neus"  # baselines: how distance becomes opacity

    def __post_init__(self) -> None:
        counts = {"n_samples": (1, 512), "n_importance": (0, 512), "n_outside": (0, 512), "up_sample_steps": (1, 16)}
        require_ranges(self, "model.neus_renderer", perturb=(0, 1), **counts)
