"""The pages in headless Chromium: they show Python's numbers, quietly and offline."""

import shutil

import numpy as np
import pytest

import shrinkage as sh
from shrinkage.reporting import lesson

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
sync_api = pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, timeout=300_000)


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards checks that the page neither complained nor asked for anything."""
    context, trouble = browser.new_context(offline=True), []
    context.set_default_timeout(300_000)

    def open_page(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda note: note.type in ("error", "warning") and trouble.append(note.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on(
            "request", lambda own: own.url.startswith(("data:", path.as_uri())) or trouble.append(own.url)
        )
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def lesson_page(tmp_path_factory):
    return sh.explore(output=tmp_path_factory.mktemp("pages") / "lesson.html", show=False, resamples=3)


def rows_of(page):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.eval_on_selector_all("#coefficients tbody tr", script)


def drawn(page, chart, source):
    return page.evaluate(
        "([chart, source]) => Object.fromEntries(Object.entries(charts[chart].part(source).data)"
        ".map(([name, column]) => [name, [...column].map(own => own.map ? [...own] : own)]))",
        [chart, source],
    )


def assert_shows(page, model, score):
    """The read-out, the table and both markers."""
    assert float(page.inner_text("#lambda")) == pytest.approx(model.lambda_, rel=5e-3)
    assert int(page.inner_text("#nonzero").replace(",", "")) == len(model.selected)
    assert float(page.inner_text("#score")) == pytest.approx(score, rel=1e-3)
    coefficients = dict(zip(model.feature_names, model.coef, strict=True))
    for name, _, value, *_ in rows_of(page):
        assert float(value) == pytest.approx(coefficients[name], rel=1e-3)
    assert drawn(page, "curve", "now") == {"x": [model.lambda_], "y": [pytest.approx(score, rel=1e-5)]}
    assert set(drawn(page, "paths", "now")["x"]) == {model.lambda_}


def assert_shows_lesson(page, sample, penalty, index):
    cv = sh.cross_validate(*lesson.draw(sample), penalty=penalty, lambdas=lesson.LAMBDAS)
    assert_shows(page, cv.path[index], cv.mean[index])
    np.testing.assert_allclose(drawn(page, "paths", "now")["y"], cv.path.coefs[index, :3], rtol=1e-5)


def test_lesson_slides_switches_and_resamples(visit, lesson_page):
    page = visit(lesson_page)
    assert (page.inner_text("#lambda"), page.inner_text("#nonzero")) == ("1", "3")
    assert_shows_lesson(page, 0, "lasso", 40)
    widths = dict(zip(*map(drawn(page, "paths", "lines").get, ("name", "width")), strict=True))
    assert len(widths) == 10 and {name for name in widths if widths[name] > 2} == {"x1", "x2", "x3"}

    page.fill("#slider", "66")
    assert_shows_lesson(page, 0, "lasso", 66)
    kept = sum(sh.fit(*lesson.draw(i), lambdas=lesson.LAMBDAS[66])[0].coef != 0 for i in (1, 2, 3))
    assert [row[-1] for row in rows_of(page)] == [f"{count}/3" for count in kept]
    page.click("#resample")
    assert_shows_lesson(page, 1, "lasso", 66)
    page.click("text='Elastic net'")
    assert_shows_lesson(page, 1, "elastic_net", 66)
    page.click("#reset")
    assert_shows_lesson(page, 0, "elastic_net", 40)


def test_geometry_follows_lambda_and_penalty(visit, lesson_page):
    page, (X, y) = visit(lesson_page), lesson.draw(0)
    page.fill("#slider", "31")
    for title, power, words in (("Lasso", 1, "corner, so one"), ("Ridge", 2, "no corners")):
        page.click(f"text='{title}'")
        model = sh.fit(X[["x1", "x2"]], y, penalty=title.lower(), lambdas=lesson.LAMBDAS[31])[0]
        point, now = model.to_frame().per_sd.to_numpy(), drawn(page, "geometry", "now")
        np.testing.assert_allclose(now["x"] + now["y"], point, rtol=1e-5)
        region, ring = (
            np.concatenate([*drawn(page, "geometry", name).values()]) for name in ("region", "touching")
        )
        size = np.linalg.norm(point, power)
        np.testing.assert_allclose(np.linalg.norm(region, power, axis=0), size, rtol=1e-5)
        assert np.linalg.norm(ring, power, axis=0).min() == pytest.approx(size, rel=0.02)
        assert words in page.inner_text("#geometry-caption")


def test_keyboard_at_phone_width(visit, lesson_page):
    page = visit(lesson_page, width=360)
    for key in ("Tab", "ArrowRight", "Tab", "ArrowLeft", "ArrowLeft", "Tab", "Enter", "Space"):
        page.keyboard.press(key)
    assert_shows_lesson(page, 2, "ridge", 38)
    assert page.get_attribute("#slider", "aria-valuetext") == "lambda 1.26, 10 non-zero"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_wide_data_lists_the_truly_largest(visit, wide, tmp_path):
    X, y = wide
    halves = np.arange(len(y)) % 2
    page = visit(sh.explore(X, y, tmp_path / "wide.html", show=False, folds=halves, n_lambdas=30))
    for title in ("Ridge", "Lasso"):
        cv = sh.cross_validate(X, y, halves, penalty=title.lower(), n_lambdas=30)
        page.click(f"text='{title}'")
        page.fill("#slider", "25")
        assert_shows(page, cv.path[25], cv.mean[25])
        largest = cv.path[25].to_frame().sort_values("per_sd", key=abs, ascending=False).feature[:14]
        assert [row[0] for row in rows_of(page)] == largest.tolist()

    # Halves are made of whole folds, and two folds have only two.
    page.click("#resample")
    assert page.inner_text("#sample") == "1 of 2"
    fits = [sh.fit(X[halves == half], y[halves == half], lambdas=cv.lambdas)[25] for half in (0, 1)]
    errors = [np.mean((fit.predict(X) - y)[halves != half] ** 2) for half, fit in enumerate(fits)]
    shown = np.argmin(np.abs(np.array(errors) - float(page.inner_text("#score"))))
    assert_shows(page, fits[shown], errors[shown])


def test_names_stay_text(visit, awkward, awkward_names, tmp_path):
    target = "<img src=x onerror='window.ran = 1'>"
    table = awkward.rename(columns={"target": target})
    cv = sh.cross_validate(table, target, folds=3)
    explorer = sh.explore(table, target, tmp_path / "page.html", show=False, folds=3, resamples=2)
    for path in (cv.report(tmp_path / "report.html"), explorer):
        page = visit(path, width=360)
        assert_shows(page, cv.model(), cv.mean[cv.index()])
        assert set(awkward_names.values()) <= {row[0] for row in rows_of(page)}
        assert "$a_b$" in drawn(page, "paths", "labels")["text"] and target in page.inner_text("h1")
        page.click(".rule[value=min]")
        assert_shows(page, cv.model("min"), cv.mean[cv.index("min")])
        assert page.evaluate("window.ran") is None
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("lambdas", [[1e9], [*np.geomspace(50, 0.01, 1000), 0]])
def test_odd_grids(visit, diabetes, tmp_path, lambdas):
    options = {"folds": 3, "lambdas": lambdas}
    page = visit(sh.explore(diabetes, "target", tmp_path / "page.html", show=False, resamples=1, **options))
    assert int(page.get_attribute("#slider", "max")) < 205
    page.press("#slider", "End")
    last = sh.cross_validate(diabetes, "target", **options)
    assert float(page.inner_text("#lambda")) == pytest.approx(last.lambdas[-1])
    assert float(page.inner_text("#score")) == pytest.approx(last.mean[-1], rel=1e-3)
