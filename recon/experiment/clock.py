"""Where a run's time goes."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Clock:
    budget: float = math.inf  # seconds from `began`
    began: float = field(default_factory=time.monotonic)
    _stages: list[str] = field(default_factory=lambda: ["other"])  # the last is the one that time goes to
    _seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def left(self) -> float:
        return self.began + self.budget - time.monotonic()

    def after(self, share: float) -> float:
        """The `time.monotonic()` at which `share` of the time left is gone."""
        return time.monotonic() + share * self.left

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Its time is not counted for the stage around it."""
        self.seconds()
        self._stages.append(name)
        try:
            yield
        finally:
            self.seconds()
            self._stages.pop()

    def seconds(self) -> dict[str, float]:
        """By stage, up to now."""
        self._seconds[self._stages[-1]] += time.monotonic() - self.began - sum(self._seconds.values())
        return dict(self._seconds)
