"""Calling a function in a process of its own.

pycolmap must not share one with torch: on a Mac each brings an OpenMP runtime, and the second aborts the process.
Importing it also takes over SIGTERM. `multiprocessing` would import the user's script, and so torch, in the child.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable

from recon.errors import ReconstructionError

# NumPy is first, or pycolmap's own zlib takes the place of the system's.
_CHILD = "import numpy, pickle, sys; work, args, kwargs = pickle.load(sys.stdin.buffer); work(*args, **kwargs)"


def call_apart[**Arguments](work: Callable[Arguments, None], *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
    """`work` leaves its results in files. The child is silent, and is ended if this process is interrupted."""
    done = subprocess.run(
        [sys.executable, "-P", "-c", _CHILD],
        input=pickle.dumps((work, args, kwargs)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise ReconstructionError(
            f"COLMAP failed ({last_words}). Check that memory and the disk have room, or lower "
            "dataset.max_posed_photos."
        )
