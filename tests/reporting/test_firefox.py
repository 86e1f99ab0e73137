"""The pages in headless Firefox, which lays out and prints otherwise than Chromium."""

import base64
import shutil
import socket

import pytest

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = pytest.mark.skipif(FIREFOX is None, reason="needs Firefox on the PATH")
marionette = pytest.importorskip("marionette_driver.marionette")

OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = tmp_path_factory.mktemp("firefox")
    options = {
        "prefs": OFFLINE,
        "gecko_log": str(folder / "log"),
        "workspace": str(folder),
        "startup_timeout": 300,
    }
    browser = marionette.Marionette(bin=FIREFOX, headless=True, port=port, **options)
    browser.start_session()
    yield browser
    browser.instance.close(clean=True)


@pytest.mark.parametrize("width", [320, 1200])
def test_pages_are_whole_and_follow_the_slider(firefox, pages, layout_faults, tmp_path, width):
    for path in (pages.report, pages.explorer):
        # No window is as narrow as a phone, but a frame is.
        (frame := tmp_path / "frame.html").write_text(
            f'<iframe src="{path.as_uri()}" width={width} height=700>'
        )
        firefox.navigate(frame.as_uri())
        firefox.switch_to_frame(0)
        firefox.find_element("css selector", ".rule[value=min]").click()
        lambda_ = float(firefox.find_element("id", "lambda").text)
        assert lambda_ == pytest.approx(pages.cv.lambda_min, rel=5e-3)
        assert firefox.execute_script(f"return ({layout_faults})()") == []


def test_print_has_the_labels_and_no_button(firefox, pages, pdf_text):
    for path, orientation in ((pages.report, "portrait"), (pages.explorer, "landscape")):
        firefox.navigate(path.as_uri())
        # The driver has no method for this command of the WebDriver standard.
        pdf = base64.b64decode(
            firefox._send_message("WebDriver:Print", {"orientation": orientation}, key="value")
        )
        text = pdf_text(pdf)
        assert text.count("the penalty weakens") == 2 and "…" in text
        assert "Download" not in text and "Copy" not in text
