"""What report.html says of real runs, in a real browser the size of a phone."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from trimesh.transformations import euler_matrix

from benchmarks import spoilt
from recon import Verdict, load_capture, open_run
from recon.experiment.folder import Folder
from recon.exporting.export import export
from recon.model.pictures import compare
from recon.monitor.answers import size_facts
from recon.monitor.charts import round_numbers
from recon.monitor.close_ups import close_up
from recon.monitor.coverage import Coverage
from recon.monitor.report import write_report
from recon.printing.settings import ExportSettings
from recon.printing.upright_box import UprightBox, size_text

# Whatever reaches past the window's right edge, or past that of its own box.
CUT_OFF = """[...document.body.querySelectorAll('*')].filter(element => element.getBoundingClientRect().right > 390.5
    || element instanceof HTMLElement && element.scrollWidth > element.clientWidth + 1 && element.clientWidth > 0)
    .map(element => element.outerHTML.slice(0, 80))"""


def answers(page):
    """The three cards' texts, which must be in this order on the first screen of a page that fits its window."""
    page.evaluate("document.querySelector('details').open = true")
    assert page.evaluate(CUT_OFF) == [] and page.evaluate("innerWidth") == 390
    boxes = [page.locator(card).bounding_box() for card in ("#verdict", "#size", "#file")]
    assert boxes[0]["y"] < boxes[1]["y"] < boxes[2]["y"] < 664 - boxes[2]["height"]
    return [" ".join(page.inner_text(card).split()) for card in ("#verdict", "#size", "#file")]


def invites_printing(page):
    return bool(re.search(r"print\.3mf|slicer|--mode export", page.inner_html("body")))


def sides(text):
    return list(map(float, re.search(r"Length (\S+) mm Width (\S+) mm Height (\S+) mm", text).groups()))


@pytest.fixture
def ten_steps_suffice(monkeypatch):
    """For a good verdict. The tiny scene's mesh has no fault by then."""
    for module in ("verdict", "answers"):
        monkeypatch.setattr(f"recon.monitor.{module}.FEWEST_STEPS", 10)


@pytest.mark.usefixtures("ten_steps_suffice")
def test_a_good_run_in_a_tilted_frame_has_one_size_everywhere(visit, tiny, tiny_case, tmp_path):
    case, tilt = spoilt.Case.read(tiny_case), euler_matrix(0.7, 0.4, 0.5) @ np.diag([0.1, 0.1, 0.1, 1])
    case = replace(case, projections=case.projections @ np.linalg.inv(tilt), bounds=tilt @ case.bounds)
    flags = "--case", case.write(tmp_path / "tilted"), "--set", "dataset.millimetres_per_unit=10"
    outcome = tiny(root := tmp_path / "run", *flags, "--end_iter", 10)
    summary, page = Folder(root).finished(), visit(root)
    verdict, size, file = answers(page)
    assert "Yes, it is good." in verdict and "print.3mf" in file and "ready for a slicer" in file
    assert sides(size) == pytest.approx(UprightBox.around(np.load(tiny_case / "truth.npz")["vertices"]).size, abs=5)
    assert f"Size    {size_text(sides(size))}\nPrint   {root / 'print.3mf'}\n" in outcome.out
    for other in (summary["size_mm"], json.loads((root / "print.json").read_text())["size_mm"]):
        assert other == pytest.approx(sides(size), abs=0.051) and other == pytest.approx(10 * np.array(summary["size"]))
    assert summary["seen_share"] == json.loads((root / "print.json").read_text())["seen_share"]

    text = page.inner_text("body").partition("\nSettings")[0]
    assert [len(re.findall(words, text)) for words in ("Length", "PSNR", r"saw \d+%|Seen", "[Ff]aces")] == [1, 1, 1, 1]
    assert f"{summary['psnr']:.1f}" in text and f"{summary['faces']:,} faces" in text and "Overhangs" in text
    assert "only 12 photos" in page.inner_text("#advice") and page.locator(".above, .below").count() == 12
    assert page.locator("#stages tr").count() == len(summary["seconds"]) - 1
    charts = page.locator(".charts svg")
    assert charts.count() == 3 and charts.first.locator(".step").all_text_contents() == ["0", "5", "10"]
    assert charts.last.locator(".value").count() > 1


@pytest.mark.usefixtures("ten_steps_suffice")
def test_an_unscaled_run_says_how_to_get_its_size_and_that_works(visit, tiny, run_folder, tmp_path):
    (run_folder / "summary.json").unlink()
    outcome = tiny(run_folder, "--is_continue")
    _, size, file = answers(visit(run_folder))
    assert "true size is unknown" in size and "true size is unknown" in outcome.out and "print.3mf" in file
    assert sides(size)[2] == 100 and size_text(sides(size)) in outcome.out
    flags = re.search("--mode export.*HEIGHT", size)[0].replace("HEIGHT", "50").split()
    assert tiny(run_folder, *flags).status == 0
    exported = json.loads((tmp_path / "model.3mf.json").read_text())["size_mm"]
    assert exported == pytest.approx(np.array(sides(size)) / 2, abs=0.05)


def test_a_run_of_few_steps_says_so_first(visit, trained):
    page = visit(trained)
    verdict, _, file = answers(page)
    assert "cut short" in verdict and "do not print" in file and not invites_printing(page)
    assert "30 training steps" in page.inner_text("#reasons")


def test_so_does_one_that_its_time_budget_cut_short_and_names_stay_text(visit, tiny, tiny_case, tmp_path, monkeypatch):
    markup = "<img src=x onerror=alert(1)>\"'&{{7}}" + "W" * 40
    try:
        case = shutil.copytree(tiny_case, tmp_path / markup)
    except OSError:
        pytest.skip("this system allows no such name")
    for kind in ("image", "mask"):
        (case / kind / "000.png").rename(case / kind / f"000{markup}.png")
    monkeypatch.setattr("recon.experiment.budget._MARGIN", 1e9)  # the finish needs all the time
    flags = "--case", case, "--time_budget", 1, "--set", "train.end_iter=null", "--set", "dataset.object_height_mm=84"
    outcome = tiny(root := tmp_path / "<b>run", *flags)
    assert "Verdict doubtful: cut short" in outcome.out and "Next" not in outcome.out and "Print" not in outcome.out
    page = visit(root)
    verdict, size, file = answers(page)
    assert "cut short" in verdict and "do not print" in file and not invites_printing(page)
    assert sides(size) == pytest.approx([115, 81, 84], abs=8) and "--is_continue" in page.inner_text("#reasons")
    assert page.inner_text("h1") == markup and f"000{markup}.png" in page.inner_text("#pictures")
    assert page.locator("img[src]").count() == 8 and page.locator("b").count() == 0


def test_a_failed_run_keeps_its_files_and_says_so_first(tiny, tiny_case, tmp_path, request):
    case, folder = spoilt.shuffled(spoilt.Case.read(tiny_case)).write(tmp_path / "case"), Folder(tmp_path / "run")
    flags = "--set", "dataset.check_cameras=false", "--set", "dataset.millimetres_per_unit=1", "--end_iter", 5
    outcome = tiny(folder.root, "--case", case, *flags)
    assert outcome.status == 1 and "cameras do not fit" in outcome.err and not (folder.root / "print.3mf").exists()
    verdict = open_run(case, folder.root).verdict
    assert (verdict.grade, verdict.cause) == ("failed", "cameras")
    outcome = tiny(folder.root, "--case", case, "--mode", "export", "--output", "kept.stl", "--height_mm", 50)
    assert outcome.status == 0 and "a run that failed" in outcome.err and (tmp_path / "kept.stl").is_file()

    page = request.getfixturevalue("visit")(folder.root)  # only this part needs a browser
    verdict, size, file = answers(page)
    assert "it failed" in verdict and "mm" not in size and "do not print" in file and not invites_printing(page)
    assert page.locator("#reasons code").all_text_contents() == ["--set dataset.format=photos"]


def test_a_smaller_print_on_a_pedestal_leaves_the_objects_size_alone(trained, tiny_case, tmp_path):
    mesh = trimesh.load_mesh(trained / "mesh.ply", process=False)
    capture = load_capture(tiny_case, millimetres_per_unit=1)
    coverage, settings = Coverage.of(mesh, capture), ExportSettings(scale=0.5, pedestal_mm=3, grid_faces=10_000)
    printed = replace(export(mesh, capture, tmp_path / "print.3mf", settings), loose_share=0.05)
    sizes = size_facts(mesh.vertices, coverage.placement, printed, 1)
    assert sizes["size_mm"] == pytest.approx(Folder(trained).finished()["size"], abs=1.5)
    assert sizes["print_size_mm"][2] == pytest.approx(sizes["size_mm"][2] / 2 + 3)
    summary = Folder(trained).finished() | Verdict("good").facts() | sizes | {"steps": 100, "millimetres_per_unit": 1}
    write_report(report := tmp_path / "report.html", summary, coverage, {}, {}, printed, "")
    for said in ("50% of the true size", "a pedestal 3 mm thick.", "lacks loose pieces with 5%"):
        assert said in report.read_text("utf-8")


def test_training_on_after_edits_keeps_the_objects_size_at_the_measured_scale(tiny, run_folder):
    folder = Folder(run_folder)
    size = folder.finished()["size"]
    folder.summary.unlink()
    folder.edits.write_text("export { up = [1, 0, 0], pedestal_mm = 0, measure = [0, 0, 0, 1, 0, 0, 2] }")
    assert tiny(run_folder, "--is_continue").status == 0
    summary = folder.finished()
    assert summary["size_mm"] == pytest.approx(2 * np.array(size), rel=0.03)
    assert summary["print_size_mm"][2] != pytest.approx(summary["size_mm"][2], rel=0.1)


def test_a_close_up_is_the_objects_part_of_the_full_picture(trained, tiny_case):
    model, capture = Folder(trained).load().model, load_capture(tiny_case)
    full, small = (compare(model, capture, 3, reduction) for reduction in (1, 4))
    close = close_up(model, capture, 3, small, 1e6)
    assert close.mask.size < full.mask.size and np.array_equal(
        close.photo[close.mask > 127], full.photo[full.mask > 127]
    )
    assert np.abs(close.render[close.mask > 127].astype(int) - full.render[full.mask > 127]).mean() < 0.5
    reduced = close_up(model, capture, 3, small, 2500)
    assert 2300 < reduced.mask.size <= 2500
    assert np.abs(reduced.render.astype(int) - reduced.photo)[reduced.mask > 200].mean() < 20


@given(st.floats(-1e7, 1e7), st.just(0.0) | st.floats(1e-4, 1e7))
def test_an_axis_has_a_few_ticks_round_its_values(least, span):
    least = round(least, 6)
    ticks, slack = round_numbers(least, least + span), 1e-9 * abs(least) + 1e-9 * span
    assert 2 <= len(ticks) <= 6 and ticks[0] - slack <= least <= least + span <= ticks[-1] + slack
