"""Training's progress: a bar on a terminal, and plain lines elsewhere."""

import logging
import time

from tqdm import tqdm

log = logging.getLogger(__name__)

_LINES = 10


class Progress:
    def __init__(self, done: float) -> None:
        shape = "Training {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
        self.bar = tqdm(total=1.0, initial=done, bar_format=shape, disable=None, leave=False, smoothing=0.05)
        self.first, self.shown, self.began = done, done, time.monotonic()

    def update(self, step: int, done: float, psnr: float) -> None:
        state = f"step {step}, PSNR {psnr:.1f}"
        if not self.bar.disable:
            self.bar.set_postfix_str(state, refresh=False)
            self.bar.update(done - self.bar.n)
        elif int(done * _LINES) > int(self.shown * _LINES):
            left = (time.monotonic() - self.began) * (1 - done) / (done - self.first)
            log.info("Training %3.0f%%, %s, %s left", 100 * done, state, tqdm.format_interval(left))
            self.shown = done

    def close(self) -> None:
        self.bar.close()
