"""The pages in headless Chromium: they show Python's numbers, whole, quietly and offline."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import shrinkage as sh
from shrinkage.reporting import lesson

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
sync_api = pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def tab():
    """One tab for all tests, and a list of what it complained of or asked for."""
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, timeout=300_000)
        page, trouble = browser.new_page(offline=True, has_touch=True), []
        page.set_default_timeout(300_000)
        page.on("console", lambda note: note.type in ("error", "warning") and trouble.append(note.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on(
            "request",
            lambda own: own.is_navigation_request() or own.url[:5] == "data:" or trouble.append(own.url),
        )
        yield page, trouble


@pytest.fixture
def visit(tab):
    page, trouble = tab
    trouble.clear()

    def open_page(path, width=1200, color_scheme="light", forced_colors="none"):
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(color_scheme=color_scheme, forced_colors=forced_colors)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    assert trouble == []


@pytest.fixture(scope="module")
def lesson_page(tmp_path_factory):
    return sh.explore(output=tmp_path_factory.mktemp("pages") / "lesson.html", show=False, resamples=2)


def rows_of(page, table="coefficients"):
    script = "rows => rows.map(row => [...row.cells].filter(own => own.className != 'bar').map(own => own.textContent))"
    return page.eval_on_selector_all(f"#{table} tbody tr:not([hidden])", script)


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return pd.read_csv(download.value.path())


def points(page, selector):
    """The corners of a drawn line, in pixels, as (points, 2)."""
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", page.get_attribute(selector, "d")), dtype=float)


def dot(page, chart):
    return np.array([float(page.get_attribute(f"#{chart} .now", name)) for name in ("cx", "cy")])


def read_off(page, chart, pixel):
    """The value at a height in a chart, as a reader would take it from the ticks."""
    script = "ticks => ticks.map(tick => [tick.getAttribute('y'), tick.textContent])"
    ticks = np.array(page.eval_on_selector_all(f"#{chart} .tick[text-anchor=end]", script), dtype=float)
    return np.polyval(np.polyfit(*ticks.T, 1), pixel)


def assert_shows(page, model, score, column=2):
    """The read-out, the table and the curve's marker."""
    assert float(page.inner_text("#lambda")) == pytest.approx(model.lambda_, rel=5e-3)
    assert int(page.inner_text("#nonzero").replace(",", "")) == len(model.selected)
    assert float(page.inner_text("#score")) == pytest.approx(score, rel=1e-3)
    coefficients = dict(zip(model.feature_names, model.coef, strict=True))
    for row in rows_of(page):
        assert float(row[column]) == pytest.approx(coefficients[row[0]], rel=1e-3)
    if page.query_selector("#curve .now"):
        assert read_off(page, "curve", dot(page, "curve")[1]) == pytest.approx(score, rel=1e-4)


def assert_shows_lesson(page, sample, penalty, index):
    cv = sh.cross_validate(*lesson.draw(sample), penalty=penalty, lambdas=lesson.LAMBDAS)
    assert_shows(page, cv.path[index], cv.mean[index], column=1)
    drawn = read_off(page, "paths", points(page, "#paths [data-key='2']")[:, 1])
    np.testing.assert_allclose(drawn, cv.path.coefs[:, 2], atol=2e-3)


def test_lesson_slides_switches_and_steps_both_ways_at_one_lambda(visit, lesson_page):
    page = visit(lesson_page)
    assert (page.inner_text("#lambda"), page.inner_text("#nonzero")) == ("1", "3")
    assert_shows_lesson(page, 0, "lasso", 40)
    assert [page.locator(f"#paths {kind}").count() for kind in ("[data-key]", ".true")] == [10, 3]

    page.fill("#slider", "66")
    kept = sum(sh.fit(*lesson.draw(i), lambdas=lesson.LAMBDAS[66])[0].coef != 0 for i in (1, 2))
    assert [row[-1] for row in rows_of(page)] == [f"{count}/2" for count in kept]
    for control, sample, penalty in [
        ("#back", 2, "lasso"),
        ("#back", 1, "lasso"),
        ("text='Elastic net'", 1, "elastic_net"),
        ("#resample", 2, "elastic_net"),
        ("#reset", 0, "elastic_net"),
    ]:
        page.click(control)
        assert_shows_lesson(page, sample, penalty, 66)


def test_a_rule_is_defined_and_kept_under_another_penalty(visit, pages):
    page = visit(pages.explorer)
    assert_shows(page, pages.cv.model(), pages.cv.mean[pages.cv.index()])
    assert all(
        words in page.inner_text(".rules") for words in ("within one standard", "fold-wise", "best mean")
    )
    page.click(".rule[value=min]")
    page.click("text='Ridge'")
    ridge = sh.cross_validate(pages.table, pages.target, penalty="ridge", **pages.options)
    assert_shows(page, ridge.model("min"), ridge.mean[ridge.index("min")])
    assert page.inner_text("[aria-pressed=true]") == page.inner_text("#status") == "min"

    # The call that is shown gives the table's model, at any lambda.
    page.fill("#slider", "17")
    exec(page.text_content("code.python:visible"), scope := {"table": pages.table})
    assert (
        scope["model"].lambda_
        == ridge.lambdas[17]
        == float(page.text_content("code.command:visible").split()[-1])
    )
    assert_shows(page, scope["model"], scope["cv"].mean[0])


def test_the_constraint_is_the_tables_and_fits_its_frame(visit, diabetes, tmp_path):
    options = {"unpenalized": "bmi", "penalty": sh.penalties.Lasso(upper={"s5": 35}), "n_lambdas": 30}
    page = visit(
        sh.explore(diabetes, "target", tmp_path / "a.html", show=False, resamples=0, folds=3, **options), 360
    )
    names = [text.split(",")[0] for text in page.locator("#geometry-figure .axis").all_inner_texts()]
    assert "s5" in names and "bmi" not in names
    contacts = set()
    for title, index in [
        ("Lasso", 0),
        ("Lasso", 1),
        ("Lasso", 12),
        ("Lasso", 29),
        ("Ridge", 8),
        ("Ridge", 29),
    ]:
        page.click(f"text='{title}'")
        page.fill("#slider", str(index))
        table, point = {row[0]: row[1] for row in rows_of(page)}, dot(page, "geometry")
        assert [page.inner_text(f"#pair-{axis}") for axis in (1, 0)] == [table[name] for name in names]
        assert read_off(page, "geometry", point[1]) == pytest.approx(
            float(table[names[0]]), rel=5e-3, abs=1e-6
        )
        region, frame = points(page, "#geometry .region"), page.get_attribute("#geometry svg", "viewBox")
        corner, size = np.array(frame.split(), dtype=float).reshape(2, 2)
        assert (region > corner).all() and (region < corner + size).all()
        for line in (region, points(page, "#geometry .touching")):
            assert np.linalg.norm(line - point, axis=1).min() < 3
        contacts.add(page.get_attribute("#contact .shown", "data-name"))
    assert contacts == {"point", "corner", "bound", "round"}


def test_wide_data_has_every_kept_variable(visit, wide, tmp_path):
    X, y = wide
    halves = np.arange(len(y)) % 2
    page = visit(sh.explore(X, y, tmp_path / "wide.html", show=False, folds=halves, n_lambdas=30))
    for title in ("Ridge", "Lasso"):
        cv = sh.cross_validate(X, y, halves, penalty=title.lower(), n_lambdas=30, stop_early=False)
        page.click(f"text='{title}'")
        page.fill("#slider", "25")
        assert_shows(page, model := cv.path[25], cv.mean[25])
        kept, saved = model.to_frame().iloc[model.by_size], downloaded(page, "#save")
        assert [row[0] for row in rows_of(page)] == kept.feature[:100].tolist() and len(kept) > 14
        np.testing.assert_allclose(
            saved.set_index("variable").coefficient[kept.feature], kept.coefficient, 1e-5
        )
        page.fill("#search", smallest := kept.feature.iloc[-1])
        assert smallest in [row[0] for row in rows_of(page)]
        page.fill("#search", "")
    leaders = {
        cv.path.feature_names[column] for column in np.abs(cv.path.coefs[1:] * X.std(axis=0)).argmax(axis=1)
    }
    assert leaders <= set(page.locator("#paths .name").all_text_contents())

    # Halves are made of whole folds, and two folds have only two.
    page.click("#resample")
    assert page.inner_text("#sample") == "1 of 2"
    fits = [sh.fit(X[halves == half], y[halves == half], lambdas=cv.lambdas)[25] for half in (0, 1)]
    errors = [np.mean((fit.predict(X) - y)[halves != half] ** 2) for half, fit in enumerate(fits)]
    shown = np.argmin(np.abs(np.array(errors) - float(page.inner_text("#score"))))
    assert_shows(page, fits[shown], errors[shown])


def test_classes_are_explained_and_counted(visit, tmp_path):
    wine = load_wine(as_frame=True).frame
    options = {"family": "multinomial", "folds": 3, "lambdas": [0.2, 0.02]}
    page = visit(sh.explore(wine, "target", tmp_path / "a.html", show=False, resamples=0, **options))
    page.press("#slider", "End")
    model = sh.cross_validate(wine, "target", **options).path[1]
    assert (
        len(rows_of(page))
        == np.count_nonzero(model.coef)
        > len(model.selected)
        == int(page.inner_text("#nonzero"))
    )
    assert f"{len(rows_of(page))} coefficients of {len(model.selected)} variables" in page.inner_text(
        "#table-caption"
    )
    assert "a coefficient for each class" in page.inner_text("#outcome")


def test_noise_opens_at_the_empty_model_and_says_why(visit, tmp_path):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(80, 20)), random.random(80) < 0.5
    options = {"folds": 4, "n_lambdas": 15, "stop_early": False, "metric": "auc"}
    cv = sh.cross_validate(X, y, **options)
    page = visit(sh.explore(X, y, tmp_path / "a.html", show=False, resamples=0, **options))
    assert page.inner_text("#nonzero") == "0" and page.inner_text(".note:visible") == cv.note().replace(
        "`", ""
    )
    assert cv.mean[0] != 0.5 and page.inner_text("#score") == "0.5"


def test_names_stay_text(visit, pages, awkward_names):
    for path, button in ((pages.report, ".download[value=chosen]"), (pages.explorer, "#save")):
        page = visit(path)
        page.click(".rule[value=min]")
        assert_shows(page, pages.cv.model("min"), pages.cv.mean[pages.cv.index("min")])
        assert set(awkward_names.values()) <= {row[0] for row in rows_of(page)}
        assert "$a_b$" in page.locator(
            "#paths .name"
        ).all_text_contents() and pages.target in page.inner_text("h1")
        assert {"'=1+1", *awkward_names.values()} <= set(downloaded(page, button).variable)
        assert page.evaluate("window.ran") is None
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@pytest.mark.parametrize("width", [320, 820])
def test_nothing_is_cut_or_jumps(visit, pages, layout_faults, width):
    places = "[...document.querySelectorAll('figure, h2, footer')].map(own => own.offsetTop)"
    for path in (pages.report, pages.explorer):
        page = visit(path, width)
        before = page.evaluate(places)
        for index in (0, 9, 39):
            page.fill("#slider", str(index))
            assert page.evaluate(layout_faults) == [] and page.evaluate(places) == before


def test_a_tap_names_a_line(visit, pages):
    page = visit(pages.explorer, 360)
    column = pages.cv.path.feature_names.index(name := pages.table.columns[4])
    page.tap(
        "#paths", position=dict(zip("xy", points(page, f"[data-key='{column}']")[-4] + [0, 4], strict=True))
    )
    assert page.inner_text("#picked") == name and page.get_attribute(".picked", "data-key") == str(column)


def test_the_keyboard_works_and_its_focus_stays_in_sight(visit, lesson_page, pages):
    page = visit(lesson_page, width=360)
    for key in ("Tab", "ArrowRight", "Tab", "ArrowLeft", "ArrowLeft", "Tab", "Tab", "Enter", "Space"):
        page.keyboard.press(key)
    assert_shows_lesson(page, 2, "ridge", 38)
    assert page.get_attribute("#slider", "aria-valuetext") == "lambda 1.26, 10 variables kept"

    in_sight = """() => {
      const own = document.activeElement.closest("label") ?? document.activeElement, box = own.getBoundingClientRect();
      const onTop = document.elementFromPoint(box.x + box.width / 2, box.y + 2);
      return own.matches("button, label, input") && own.contains(onTop);
    }"""
    page = visit(pages.explorer, width=360)
    for key, count in (("Tab", 12), ("Shift+Tab", 11)):
        for _ in range(count):
            page.keyboard.press(key)
            assert page.evaluate(in_sight)
    assert page.evaluate("document.activeElement.name") == "penalty"


def test_dark_and_forced_colours(visit, pages):
    def color(selector, name):
        value = page.eval_on_selector(selector, "(own, name) => getComputedStyle(own)[name]", name)
        return np.array(re.findall(r"[\d.]+", value)[:3], dtype=float)

    page = visit(pages.explorer, color_scheme="dark")
    assert color("body", "backgroundColor").max() < 50 and color("#paths .name", "fill").min() > 200
    page = visit(pages.explorer, forced_colors="active")
    chosen, other = (
        color(f"input{state} + span", "backgroundColor") for state in (":checked", ":not(:checked)")
    )
    assert np.abs(chosen - other).max() > 100


@pytest.mark.parametrize(("paper", "landscape"), [("A4", False), ("Letter", True)])
def test_print_has_every_label_and_no_button(visit, pages, pdf_text, paper, landscape):
    for path in (pages.report, pages.explorer):
        page = visit(path, 320 if landscape else 1200, color_scheme="dark")
        pdf = page.pdf(format=paper, landscape=landscape)
        text = pdf_text(pdf)
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        labels = page.locator(".chart text, .axis").all_text_contents()
        printed = re.sub(r"\s", "", text)
        assert [own for own in labels if own.isascii() and own.replace(" ", "") not in printed] == []
        assert text.count("the penalty weakens") == 2 and "$a_b$" in labels
        assert not re.search("Download|Copy|Search|All rows|Elastic net\nstrong", text)


@pytest.mark.parametrize("lambdas", [[1e9], [*np.geomspace(50, 0.01, 400), 0]])
def test_odd_grids(visit, diabetes, tmp_path, lambdas):
    options = {"folds": 3, "lambdas": lambdas}
    page = visit(sh.explore(diabetes, "target", tmp_path / "page.html", show=False, resamples=1, **options))
    assert int(page.get_attribute("#slider", "max")) < 205
    page.press("#slider", "End")
    last = sh.cross_validate(diabetes, "target", **options)
    assert float(page.inner_text("#lambda")) == pytest.approx(last.lambdas[-1])
    assert float(page.inner_text("#score")) == pytest.approx(last.mean[-1], rel=1e-3)
