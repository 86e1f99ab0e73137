"""Draw the manual's pictures: `python docs/images/overview.py`."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import shrinkage as sh

HERE = Path(__file__).resolve().parent

DIABETES = HERE.parents[1] / "examples" / "diabetes.csv"


def save(figure: Figure, name: str) -> None:
    """Write a PNG, with a palette to keep it small."""
    figure.savefig(HERE / name, dpi=150)
    picture = Image.open(HERE / name).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(HERE / name, optimize=True)


if __name__ == "__main__":
    cv, figure = sh.cross_validate(DIABETES, "progression"), Figure(figsize=(10, 3.3), layout="constrained")
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.05})
    cv.plot("path", ax=left)
    cv.plot(ax=right)
    save(figure, "overview.png")

    model = sh.cross_validate(DIABETES, "progression", smooth=True).model()
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    for name, ax in zip(("bmi", "s5", "bp"), figure.subplots(1, 3), strict=True):
        model.plot("effects", name, ax=ax)
    save(figure, "curves.png")
