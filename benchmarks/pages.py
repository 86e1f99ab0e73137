"""What plots and pages cost on wide data, beside the cross-validation that they show.

Run as `python -m benchmarks.pages [wide.csv TARGET]`. With Chromium on the PATH it also times the explorer.
"""

import io
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import shrinkage as sh
from benchmarks.race.cases import Case, simulate
from benchmarks.tables import best_times

# The median milliseconds from an event on a control until the frame after it has been drawn.
_RESPONSE = """async ([selector, event]) => {
  const control = document.querySelector(selector), times = [];
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  for (let step = 0; step < 20; step++) {
    await frame();
    const start = performance.now();
    if (event === "input") control.value = 4 * step;
    control.dispatchEvent(new Event(event));
    await frame();
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[10];
}"""


def draw(cv):
    figure = Figure(layout="constrained")
    cv.plot("path", ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def responses(page_path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(page_path.as_uri())
        page.wait_for_selector("body[data-ready]")
        print(f"  ready in {page.evaluate('performance.now()'):.0f} ms")
        page.click("text='Ridge'")
        for control, event in (("#slider", "input"), ("#resample", "click")):
            print(f"  {control} responds in {page.evaluate(_RESPONSE, [control, event]):.0f} ms")


def measure(name, X, y, folder):
    ridge, page = sh.cross_validate(X, y, penalty="ridge"), folder / "explorer.html"
    times = best_times(
        {
            "ridge cross-validation": partial(sh.cross_validate, X, y, penalty="ridge"),
            "its path, drawn": partial(draw, ridge),
            "its report": partial(ridge.report, folder / "report.html"),
            "explorer": partial(sh.explore, X, y, page, show=False),
        },
        rounds=2,
    )
    print(f"{name}: {np.shape(X)}")
    for job, seconds in times.items():
        print(f"  {job}: {seconds:.2f} s, {seconds / times['ridge cross-validation']:.1f} times the first")
    for path in (folder / "report.html", page):
        print(f"  {path.name}: {path.stat().st_size / 1e6:.1f} MB")
    if shutil.which("chromium"):
        responses(page)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1:]:
            table = pd.read_csv(sys.argv[1])
            measure(Path(sys.argv[1]).name, table.drop(columns=sys.argv[2]), table[sys.argv[2]], Path(folder))
        else:
            measure("simulated", *simulate(Case("gaussian-wide", 100, 20_000)), Path(folder))
