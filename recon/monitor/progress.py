"""Training's progress: a bar on a terminal, and plain lines elsewhere."""

import logging
import os
import sys
import time
from contextlib import ExitStack
from datetime import timedelta

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from recon.monitor.events import Event, Measured

log = logging.getLogger(__name__)

_LINES, _LONGEST_SILENCE_SECONDS = 10, 60
_SHAPE = "Training {percentage:3.0f}%|{bar}| {desc}"


class Progress:
    """A listener. Its time left is at the pace since its first event, which leaves out compiling."""

    def __init__(self) -> None:
        self.first: tuple[float, float] | None = None  # how much was done, and when
        self.shown, self.shown_at, self.cleanup = 0.0, time.monotonic(), ExitStack()
        # The bars of torchrun's processes would overwrite each other.
        wanted = sys.stderr.isatty() and log.isEnabledFor(logging.INFO) and "LOCAL_RANK" not in os.environ
        self.bar = self.cleanup.enter_context(tqdm(total=1.0, bar_format=_SHAPE, leave=False, disable=not wanted))
        if wanted:
            self.cleanup.enter_context(logging_redirect_tqdm())

    def __call__(self, event: Event) -> None:
        if not isinstance(event, Measured):
            return
        done, now = event.done, time.monotonic()
        first, began = self.first = self.first or (done, now)
        state = f"step {event.step}, PSNR {event.values['Statistics/psnr']:.1f}"
        if done > first:
            state += f", {timedelta(seconds=round((now - began) * (1 - done) / (done - first)))} left"
        if not self.bar.disable:
            self.bar.n = done
            self.bar.set_description_str(state)
        elif (
            self.shown <= first < done
            or int(done * _LINES) > int(self.shown * _LINES)
            or now - self.shown_at > _LONGEST_SILENCE_SECONDS
        ):
            log.info("Training %3.0f%%, %s", 100 * done, state)
            self.shown, self.shown_at = done, now

    def close(self) -> None:
        self.cleanup.close()
