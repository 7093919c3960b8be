"""Sharing cases among the processes that torchrun starts: each takes the next free one."""

import json
import os
import time
from collections.abc import Iterator
from typing import Any

import numba
import torch
from torch import distributed

_POLL_SECONDS = 0.2


class Team:
    """Outside torchrun, a team of one. Only torch.distributed's store is used, so no GPU waits for another."""

    def __init__(self) -> None:
        self.store, self.rank, self.size, self.taken = None, 0, 1, 0
        if distributed.is_available() and distributed.is_torchelastic_launched():
            store, self.rank, self.size = next(distributed.rendezvous("env://"))
            # The store outlives a restart of the processes.
            self.store = distributed.PrefixStore(f"recon/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)

    def own_gpu(self) -> int | None:
        """This process's share of its machine's CUDA devices."""
        if self.store is None or not torch.cuda.device_count():
            return None
        return int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count()

    def own_threads(self) -> int | None:
        """Likewise of its cores, where torchrun would leave each process one."""
        if self.store is None:
            return None
        return max(1, numba.config.NUMBA_NUM_THREADS // int(os.environ["LOCAL_WORLD_SIZE"]))

    def take(self, count: int) -> Iterator[int]:
        """Indices below `count` that no other process gets."""
        while True:
            self.taken = self.taken + 1 if self.store is None else self.store.add("taken", 1)
            if self.taken > count:
                return
            yield self.taken - 1

    def gather(self, results: list[Any]) -> list[Any] | None:
        """Everyone's results, once all are in, for the first process; None for the others."""
        if self.store is None:
            return results
        self.store.set(f"results/{self.rank}", json.dumps(results))
        if self.rank > 0:
            return None
        keys = [f"results/{rank}" for rank in range(self.size)]
        # Polled, because a blocking wait would not hear Ctrl-C.
        while not self.store.check(keys):
            time.sleep(_POLL_SECONDS)
        return [result for key in keys for result in json.loads(self.store.get(key))]
