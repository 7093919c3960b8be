"""Many cases in one command, and in torchrun's processes."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.interruptions import same_weights
from recon.experiment.folder import Folder


def statuses(out):
    """From the table, by case."""
    rows = [line.split() for line in out.rpartition("\ncase ")[2].splitlines()[1:]]
    return {row[0]: row[1] for row in rows if row[0] != "mean"}


@pytest.fixture
def cases(tiny_case, tmp_path):
    return [shutil.copytree(tiny_case, tmp_path / "data" / name) for name in "abc"]


def test_finished_cases_are_skipped_broken_runs_go_on_and_a_failure_is_survived(tiny, cases, trained, tmp_path):
    root = tmp_path / "runs"
    finished, broken = (shutil.copytree(trained, root / name) for name in "ab")
    for name in ("summary.json", "mesh.ply", "checkpoints/ckpt_000030.pth"):
        (broken / name).unlink()
    written = (finished / "mesh.ply").stat().st_mtime_ns

    outcome = tiny(root, "--case", "a", "absent", "b", "c")
    assert statuses(outcome.out) == {"a": "skipped", "absent": "failed", "b": "done", "c": "done"}
    assert outcome.status == 2 and "Going on from step 20" in outcome.err
    assert (finished / "mesh.ply").stat().st_mtime_ns == written
    assert same_weights(broken, trained) and same_weights(root / "c", trained)


def test_a_case_that_was_finished_with_other_settings_is_not_skipped(tiny, cases, trained, tmp_path):
    shutil.copytree(trained, tmp_path / "runs" / "a")
    outcome = tiny(tmp_path / "runs", "--case", "a", "absent", "--end_iter", 1)
    assert statuses(outcome.out)["a"] == "done" and "another train.end_iter" in outcome.err
    assert Folder(tmp_path / "runs" / "a" / "earlier" / "1").finished()["steps"] == 30


def test_a_crash_in_one_case_is_survived_and_exits_with_1(tiny, cases, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("recon.experiment.train.begin", lambda *_: 1 / 0)
    shutil.copytree(trained, tmp_path / "runs" / "b")
    outcome = tiny(tmp_path / "runs", "--case", "a", "absent", "b")
    assert statuses(outcome.out) == {"a": "failed", "absent": "failed", "b": "skipped"}
    assert outcome.status == 1 and "ZeroDivisionError" in outcome.out


def test_other_modes_end_with_a_table_too(tiny, cases, trained, tmp_path):
    for name in "ab":
        shutil.copytree(trained, tmp_path / "runs" / name)
    outcome = tiny(tmp_path / "runs", "--case", "a", "b", "--mode", "export", "--output", "prints/CASE_NAME.stl")
    assert outcome.status == 0 and statuses(outcome.out) == {"a": "done", "b": "done"}
    assert sorted(path.name for path in tmp_path.glob("prints/*.stl")) == ["a.stl", "b.stl"]


def test_two_processes_on_loopback_finish_three_cases_each_once(tiny_flags, cases, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = f"torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1 --master_port {port} -m recon"
    flags = tiny_flags(tmp_path / "runs", "--case", *cases, "--end_iter", 5)
    ended = subprocess.run(
        [sys.executable, "-m", *torchrun.split(), *flags],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=900,
    )
    assert ended.returncode == 0, ended.stderr
    assert statuses(ended.stdout) == dict.fromkeys("abc", "done") and ended.stdout.count("\ncase ") == 1
    assert [ended.stderr.count(f"Case {number} of 3") for number in (1, 2, 3)] == [1, 1, 1]
    assert all(Folder(tmp_path / "runs" / name).finished()["steps"] == 5 for name in "abc")
