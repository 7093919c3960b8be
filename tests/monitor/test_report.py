"""report.html, in a real browser."""

import shutil

import cv2
import numpy as np
import pytest

from recon.experiment.folder import Folder


@pytest.fixture
def visit(browser):
    """Opens a file offline, and fails the test if the page asks for another or reports an error."""
    page, complaints = browser.new_page(offline=True, viewport={"width": 600, "height": 600}), []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("request", lambda request: request.url.endswith("alone.html") or complaints.append(request.url))

    def open_alone(folder, scratch):
        page.goto(shutil.copyfile(Folder(folder).report, scratch / "alone.html").as_uri())
        return page

    yield open_alone
    page.close()
    assert complaints == []


def canvas(page):
    """BGR."""
    return cv2.imdecode(np.frombuffer(page.locator("canvas").screenshot(), np.uint8), cv2.IMREAD_COLOR).astype(int)


def drag(page, right, down):
    page.locator("canvas").hover(position={"x": 100, "y": 400})
    box = page.locator("canvas").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 100 + right, box["y"] + 400 + down)
    page.mouse.up()


def red_share(image):
    return np.mean(image[..., 2] > 2 * image[..., 1])


def test_the_mesh_shows_turns_and_marks_what_was_missed(visit, trained, tmp_path):
    page = visit(trained, tmp_path)
    first = canvas(page)
    assert 0.1 < np.mean(first[..., 2] > first[..., 0] + 10) < 0.7  # the sandstone, on a grey ground
    drag(page, 150, 0)
    assert np.abs(canvas(page) - first).mean() > 3

    page.get_by_label("Missed").check()
    from_above = canvas(page)
    drag(page, 0, -300)
    assert red_share(canvas(page)) > 0.08 > 2 * red_share(from_above)

    page.get_by_label("Cameras", exact=True).check()
    lines = canvas(page)
    assert np.sum(lines[..., 0] > lines[..., 2] + 50) > 200


def test_the_page_tells_of_the_run(visit, trained, tmp_path):
    page = visit(trained, tmp_path)
    assert f"{Folder(trained).finished()['faces']:,}" in page.inner_text(".facts")
    assert page.inner_text("h1 + section").startswith("Verdict: doubtful") and "30 training steps" in page.inner_text(
        "#verdict"
    )
    assert "only 12 photos" in page.inner_text("#advice") and "Overhangs" in page.inner_text("body")
    assert page.locator(".above, .below").count() == 12 and page.locator("polyline").count() == 4
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 16


def test_file_names_stay_text(visit, tiny, tiny_case, tmp_path):
    markup = "<img src=x onerror=alert(1)>\"'&{{7}}"
    try:
        case = shutil.copytree(tiny_case, tmp_path / markup)
    except OSError:
        pytest.skip("this system allows no such name")
    for kind in ("image", "mask"):
        (case / kind / "000.png").rename(case / kind / f"000{markup}.png")
    assert tiny(root := tmp_path / "<b>run", "--case", case, "--end_iter", 0).status == 0
    page = visit(root, tmp_path)
    assert page.inner_text("h1") == markup and f"000{markup}.png" in page.inner_text("body")
    assert page.locator("img").count() == 16 and page.locator("b").count() == 0
