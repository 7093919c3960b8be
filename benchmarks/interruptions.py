"""Kills a run at random moments, and checks that --is_continue ends with the weights of an unbroken run.

    python -m benchmarks.interruptions [--kills 20] [--seed 0]

Each kill is of a new run. It falls anywhere between the run's taking its folder and its end.
"""

import argparse
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.tiny import CONF, write_case
from recon.cli.main import main as recon
from recon.experiment.folder import Folder


def same_weights(one: Path, other: Path) -> bool:
    first, second = (Folder(root).load().model.state_dict() for root in (one, other))
    return all(torch.equal(first[name], second[name]) for name in first)


def start(arguments: list[str], until: Path) -> subprocess.Popen:
    """The command's process, once it has made a file."""
    process = subprocess.Popen(
        [sys.executable, "-m", "recon", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8"
    )
    while not until.exists():
        if process.poll() is not None and not until.exists():
            raise RuntimeError(f"The run ended without writing {until}:\n{process.communicate()[1]}")
        time.sleep(0.005)
    return process


def survives_kills(scratch: Path, kills: int, draws: random.Random) -> bool:
    common = ["--case", str(write_case(scratch / "case")), "--conf", str(CONF), "--set", "train.save_freq=2"]
    common += ["--device", "cpu"]
    unbroken = scratch / "unbroken"
    process, began = start([*common, "--base_exp_dir", str(unbroken)], unbroken / ".lock"), time.monotonic()
    process.communicate()
    seconds = Folder(unbroken).summary.stat().st_mtime - time.time() + time.monotonic() - began
    results: list[bool] = []
    while len(results) < kills:
        folder = Folder(scratch / f"{draws.getrandbits(32):x}")
        arguments, delay = [*common, "--base_exp_dir", str(folder.root)], draws.uniform(0, seconds)
        process = start(arguments, folder.root / ".lock")
        time.sleep(delay)
        process.kill()
        process.communicate()
        if folder.finished():
            continue
        newest = next((path.name for path in folder.checkpoints()), "no checkpoint")
        same = recon([*arguments, "--is_continue"]) == 0 and same_weights(folder.root, unbroken)
        results.append(same and folder.mesh.read_bytes() == Folder(unbroken).mesh.read_bytes())
        print(f"Kill {len(results)}, at {delay:.2f} of {seconds:.2f} s, {newest}: {'same' if results[-1] else 'WRONG'}")
    print(f"{sum(results)} of {kills} killed runs ended with the weights and the mesh of the unbroken one.")
    return all(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    with TemporaryDirectory() as temporary:
        raise SystemExit(not survives_kills(Path(temporary), flags.kills, random.Random(flags.seed)))
