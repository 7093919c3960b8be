import json

import pytest

pytestmark = pytest.mark.finds_the_object
FLAGS = "--no_masks", "--set", "dataset.use_segmenter=false", "--end_iter"


def test_a_run_from_before_outlines_keeps_its_frame_until_it_is_trained_anew(tiny, tmp_path, monkeypatch):
    root = tmp_path / "run"
    with monkeypatch.context() as before:
        before.setattr("recon.loading.load.find_outlines", lambda *_: (None, True))
        assert tiny(root, *FLAGS, 5).status == 0
    stored = json.loads((root / "placement.json").read_text())
    (root / "placement.json").write_text(json.dumps({key: stored[key] for key in ("key", "renumbered", "placement")}))
    assert tiny(root, *FLAGS, 6, "--is_continue").status == 0 and not (root / "masks").exists()

    assert tiny(root, *FLAGS, 5).status == 0 and len(list((root / "masks").glob("*.png"))) == 12
    monkeypatch.setattr("recon.finding.outlines.search", lambda *_: pytest.fail("searched again"))
    assert tiny(root, *FLAGS, 6, "--is_continue").status == 0
    assert json.loads((root / "summary.json").read_text())["masks"]
