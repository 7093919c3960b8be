"""The conf's `model.neus_renderer` section."""

from dataclasses import dataclass
from typing import Literal

from recon.errors import InputError, require_ranges
from recon.extensions import is_code


@dataclass(frozen=True)
class RendererSettings:
    # surface: only where a ray first enters or passes; whole: at every surface along it; neus: even, then hierarchical;
    # or [your own](extending.md), as FILE.py:NAME
    sampler: str = "surface"
    n_samples: int = 2  # surface: sections of an entry; whole: the most of a ray, at least 8; neus: the even ones
    n_importance: int = 0  # neus: more sections, drawn from the weights
    up_sample_steps: int = 4  # neus: in this many rounds
    n_outside: int = 0  # neus: sections of the NeRF++ background; 0 for no background
    perturb: float = 1.0  # whole and neus: 0 keeps the samples from moving between steps
    density: Literal["neus", "volsdf", "hf_neus"] = "neus"  # how distance becomes opacity; the others need sampler neus

    def __post_init__(self) -> None:
        counts = {"n_samples": (1, 512), "n_importance": (0, 512), "n_outside": (0, 512), "up_sample_steps": (1, 16)}
        require_ranges(self, "model.neus_renderer", perturb=(0, 1), **counts)
        dense = {"n_importance": self.n_importance, "n_outside": self.n_outside, "density": self.density != "neus"}
        if self.sampler not in ("surface", "whole", "neus") and not is_code(self.sampler):
            raise InputError(f"model.neus_renderer.sampler is {self.sampler!r}. Choose from surface, whole, neus.")
        if self.sampler in ("surface", "whole") and (key := next((key for key, used in dense.items() if used), None)):
            raise InputError(f"model.neus_renderer.{key} needs model.neus_renderer.sampler = neus. Set that too.")
