"""How far found outlines lie from a case's true masks, and what finding them costs.

    python -m benchmarks.outlines WORK CASE...

A CASE is a folder with masks and cameras, or the name of a generated scene. WORK keeps the scenes.
"""

import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.captures import case_folder
from benchmarks.runs import print_table
from recon.capture.settings import CaptureSettings
from recon.finding.shots import depth_in, overlap
from recon.loading.load import load_capture

_FINE = 4  # samples along each side of a pixel


def outline_errors(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """From points on each outline to the other, in pixels; positive where the found mask is too large."""
    ours, theirs = (depth_in(cv2.resize(mask, None, fx=_FINE, fy=_FINE) > 127) for mask in (found, true))
    return (ours - theirs)[(np.abs(ours) < 1) | (np.abs(theirs) < 1)] / _FINE


def rows(work: Path, names: list[str]) -> Iterator[tuple[object, ...]]:
    for name in names:
        case = case_folder(work, name)
        true = load_capture(case).masks
        for use_segmenter in (True, False):
            began = time.process_time()
            found = load_capture(case, CaptureSettings(use_masks=False, use_segmenter=use_segmenter)).masks
            label, seconds = (case.name, "yes" if use_segmenter else "no"), round(time.process_time() - began)
            if found is None:
                yield *label, "none found", "", "", "", seconds
                continue
            errors = np.concatenate(list(map(outline_errors, found, true, strict=True)))
            worst = min(map(overlap, found > 127, true > 127, strict=True))
            sizes, bias = np.abs(errors), errors[np.abs(errors) <= 2].mean()
            yield (
                *label,
                f"{np.median(sizes):.2f}",
                f"{bias:+.2f}",
                f"{(sizes > 2).mean():.0%}",
                f"{worst:.3f}",
                seconds,
            )


def main() -> None:
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    columns = "Case", "Segmenter", "Median error, px", "Bias, px", "Over 2 px", "Worst photo's IoU", "CPU-seconds"
    print_table(columns, rows(Path(sys.argv[1]), sys.argv[2:]))
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
