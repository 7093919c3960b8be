"""The terminal."""

import logging
import sys
from contextlib import closing

import pytest

from recon.monitor.events import Measured
from recon.monitor.progress import Progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_gets_a_bar_and_anything_else_a_few_lines(capsys, caplog, monkeypatch, is_terminal):
    caplog.set_level(logging.INFO, "recon")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with closing(Progress()) as progress:
        for step in range(1, 101):
            progress(Measured(step, step / 100, {"Statistics/psnr": 20.0}))
    bar, lines = capsys.readouterr().err, caplog.messages
    if is_terminal:
        assert "\rTraining  50%|" in bar and " left" in bar and lines == []
    else:
        assert bar == "" and len(lines) == 11 and lines[5].startswith("Training  50%, step 50, PSNR 20.0, ")
