"""How far along training is, and what follows from that."""

import math
import time
from dataclasses import dataclass, field

from recon.training.settings import TrainSettings

FEWEST_STEPS = 100  # fewer leave any mesh rough
_SMALL_STEPS, _SMALL_SHARE = 250, 0.45  # however small the object: that many, or this share of most_steps if fewer
_SHAPED_SHARE = 0.8  # of most_steps, at least: shading places a surface more slowly than texture does


def planned_steps(settings: TrainSettings, covered_pixels: int, is_shaped: bool = False) -> int:
    """`end_iter`, or else as many steps as the pixels that show the object are worth."""
    if settings.end_iter is not None:
        return settings.end_iter
    worth = round(settings.rays_per_pixel * covered_pixels / settings.batch_size)
    fewest = max(FEWEST_STEPS, min(_SMALL_STEPS, round(_SMALL_SHARE * settings.most_steps)))
    return min(max(worth, fewest, round(_SHAPED_SHARE * settings.most_steps) * is_shaped), settings.most_steps)


@dataclass(frozen=True)
class Schedule:
    """Training ends at `steps` or at `deadline`, a `time.monotonic()`, whichever is first."""

    steps: float = math.inf
    deadline: float = math.inf
    resumed_at: float = 0.0  # the progress already made when the clock started
    began: float = field(default_factory=time.monotonic)

    def progress(self, step: int) -> float:
        """From 0 to 1."""
        by_steps = step / self.steps if self.steps else 1.0
        if self.deadline == math.inf:
            return min(1.0, by_steps)
        allowed = self.deadline - self.began
        spent = (time.monotonic() - self.began) / allowed if allowed > 0 else 1.0
        return min(1.0, max(by_steps, self.resumed_at + (1 - self.resumed_at) * spent))


def cosine_fall(progress: float, last: float) -> float:
    """From 1 to `last`."""
    return 1 - (1 - last) * math.sin(math.pi * progress / 2) ** 2


def learning_factor(settings: TrainSettings, step: int, progress: float) -> float:
    """NeuS's schedule: a linear warm-up, and a cosine down to `learning_rate_alpha`."""
    warmth = min(1.0, max((progress + 1e-3) / max(settings.warm_up, 1e-3), (step + 1) / max(settings.warm_up_end, 1)))
    return warmth * cosine_fall(progress, settings.learning_rate_alpha)


def settled(settings: TrainSettings, progress: float) -> float:
    """From 0 to 1: the surface waits for the appearance, which would otherwise drag it anywhere."""
    return min(1.0, max(0.0, 3 * (progress / settings.settle - 1))) if settings.settle else 1.0


def annealing(settings: TrainSettings, step: int, progress: float) -> float:
    """From 0 to 1 by `anneal_end`, or sooner in a short run: NeuS's own schedule takes a sixth of its steps."""
    return min(1.0, max((step + 1) / max(settings.anneal_end, 1), 6 * progress))


def blur(settings: TrainSettings, progress: float) -> float:
    """1 / s in pixel widths. It falls geometrically over the first two thirds."""
    first, last = settings.blur
    return first * (last / first) ** min(1, progress * 1.5)
