"""CUDA graphs: recording a piece of work once, so that repeating it costs the host one call."""

import logging
import os
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch

from recon.kernels.launch import runs_threads

log = logging.getLogger(__name__)

REHEARSALS = 2  # the first compiles and uploads, and the second shows whether the work still waits


def can_replay(device: torch.device) -> bool:
    return runs_threads(device) and os.environ.get("RECON_GPU") != "kernels"


class Replayer:
    """Does work by a graph where it can, and otherwise plainly. Work under one key must be the same every time."""

    def __init__(self, generator: torch.Generator) -> None:
        """`generator` is the only one that the work draws from."""
        self.generator, self.usable = generator, True
        self._stream = torch.cuda.Stream(generator.device)
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[Any, Any]] = {}

    def __call__(self, key: Hashable, work: Callable[[], Any]) -> Any:
        """The tensors that a replay returns are overwritten by the next."""
        self._calls[key] += 1
        if self.usable and self._calls[key] <= REHEARSALS:
            return self._rehearse(work, self._calls[key] == REHEARSALS)
        if self.usable and key not in self._graphs:
            self._record(key, work)
        if not self.usable:
            return work()
        graph, result = self._graphs[key]
        graph.replay()
        return result

    def _rehearse(self, work: Callable[[], Any], last: bool) -> Any:
        """On the stream that will record, for which libraries set up their workspaces."""
        current, mode = torch.cuda.current_stream(self.generator.device), torch.cuda.get_sync_debug_mode()
        self._stream.wait_stream(current)
        with torch.cuda.stream(self._stream), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = work()
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        current.wait_stream(self._stream)
        if last and (waits := [each for each in caught if "called a synchronizing" in str(each.message)]):
            self._give_up(f"{waits[0].filename}, line {waits[0].lineno}, waits for the device")
        return result

    def _record(self, key: Hashable, work: Callable[[], Any]) -> None:
        graph, state = torch.cuda.CUDAGraph(), self.generator.clone_state()
        torch.cuda.synchronize(self.generator.device)
        try:
            graph.register_generator_state(self.generator)
            # Not `torch.cuda.graph`, which stays on its stream if recording fails.
            with torch.cuda.stream(self._stream):
                graph.capture_begin(capture_error_mode="thread_local")
                try:
                    result = work()
                finally:
                    graph.capture_end()
            self._graphs[key] = graph, result
        except Exception as error:  # nothing has run, so the work can still be done plainly
            self.generator.graphsafe_set_state(state)  # the old state may believe that it is still being recorded
            self._give_up(repr(error))

    def _give_up(self, cause: str) -> None:
        log.warning("Going on without CUDA graphs, which is slower: %s.", cause)
        self.usable = False
