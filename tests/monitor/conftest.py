import shutil

import pytest


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a run's report offline on a phone, and fails the test if it asks for another file or reports an error."""
    pages, complaints = [], []

    def open_alone(folder, width=390, height=664, is_phone=True):
        size = {"width": width, "height": height}
        pages.append(page := browser.new_page(offline=True, viewport=size, is_mobile=is_phone, has_touch=is_phone))
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("request", lambda request: request.url.endswith("alone.html") or complaints.append(request.url))
        page.goto(shutil.copyfile(folder / "report.html", tmp_path / "alone.html").as_uri())
        return page

    yield open_alone
    for page in pages:
        page.close()
    assert complaints == []
