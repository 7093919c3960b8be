"""The table of several runs."""

import csv
import json

import pytest

import recon


@pytest.fixture
def runs(trained, tmp_path):
    """Records of three runs, which differ as a sweep's would. One is unfinished, and one is set aside."""
    conf = (trained / "recording/config.conf").read_text("utf-8")
    summary = json.loads((trained / "summary.json").read_text())
    changes = {
        "seed 2": "train.seed = 2\nexport.height_mm = 50\n",
        "seed 10": "train.seed = 10\ntrain.igr_weight = 0.0123456\n",
        "stopped": "train.blur = [2.0, 1.0]\n",
        "stopped/earlier/1": "train.batch_size = 64\n",
    }
    for name, lines in changes.items():
        (root := tmp_path / "exp" / name).joinpath("recording").mkdir(parents=True)
        (root / "recording/config.conf").write_text(conf + lines, "utf-8")
        if name != "stopped":
            (root / "summary.json").write_text(json.dumps(summary))
    (tmp_path / "exp/seed 2/evaluation.json").write_text(json.dumps({"chamfer": 0.25, "held_out": {"psnr": 21.5}}))
    return tmp_path / "exp"


def test_the_command_tabulates_runs_by_what_differs(command, runs, tmp_path):
    outcome = command("--mode", "compare", "--output", "runs.csv")
    with (tmp_path / "runs.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["run"] for row in rows] == ["exp/seed 2", "exp/seed 10", "exp/stopped"]
    assert {key: [row[key] for row in rows] for key in rows[0] if "." in key} == {
        "train.seed": ["2", "10", "0"],
        "train.blur": ["[1.5,0.3]", "[1.5,0.3]", "[2.0,1.0]"],
        "train.igr_weight": [rows[0]["train.igr_weight"], "0.0123456", rows[0]["train.igr_weight"]],
    }
    assert [(row["verdict"], row["chamfer"], row["held_out_psnr"]) for row in rows] == [
        ("doubtful", "0.25", "21.5"),
        ("doubtful", "", ""),
        ("unfinished", "", ""),
    ]
    assert outcome.status == 0 and "0.0123456" in outcome.out and "batch_size" not in outcome.out


def test_a_damaged_run_is_named_and_an_earlier_one_is_compared_on_request(runs, caplog):
    (runs / "seed 10/summary.json").write_text("{")
    rows = recon.compare_runs(runs / "seed 10", runs / "seed 2", runs / "stopped/earlier/1", runs / "seed 2")
    assert [row["train.batch_size"] for row in rows] == [512, 64] and "case" not in rows[0]
    assert "seed 10" in caplog.text


@pytest.mark.parametrize(
    ("flags", "said"), [("--runs absent", "holds no run"), ("--case demo", "--runs"), ("--output a.stl", "CSV")]
)
def test_what_cannot_be_compared_is_refused(command, flags, said):
    outcome = command("--mode", "compare", *flags.split())
    assert outcome.status == 2 and said in outcome.err
