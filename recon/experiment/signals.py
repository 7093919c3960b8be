"""Turning Ctrl-C and SIGTERM into a stop that loses nothing."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # each system has some of them
_ECHO_SECONDS = 1.0  # `timeout` and job schedulers send one signal both to a process and to its group
RESUMABLE = "The run has begun, and can be continued."


class Stopped(KeyboardInterrupt):
    """A run was stopped on request, after saving. The message says what was saved."""


@dataclass
class StopRequest:
    """Notes the first signal. A second one raises KeyboardInterrupt."""

    first: float | None = None

    def __bool__(self) -> bool:
        return self.first is not None

    def __call__(self, *_: object) -> None:
        if self.first is None:
            self.first = time.monotonic()
        elif time.monotonic() - self.first > _ECHO_SECONDS:
            raise KeyboardInterrupt


@contextmanager
def resumable() -> Iterator[None]:
    """Notes RESUMABLE on a stop or a failed write. Before a run has begun, going on would find an earlier one."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        error.add_note(RESUMABLE)
        raise


@contextmanager
def on_stop_signals(handler: Callable[[int, Any], object]) -> Iterator[None]:
    """Signals that are ignored, as under nohup, stay so. Only the main thread can handle any."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in _NAMES if is_main and hasattr(signal, name)]
    handled = [number for number in numbers if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, handler) for number in handled}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
