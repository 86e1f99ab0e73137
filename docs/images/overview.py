"""Draw overview.png: `python docs/images/overview.py`."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import shrinkage as sh

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    cv = sh.cross_validate(HERE.parents[1] / "examples" / "diabetes.csv", "progression")
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.05})
    cv.plot("path", ax=left)
    cv.plot(ax=right)
    figure.savefig(HERE / "overview.png", dpi=150)
    # A palette keeps the file small.
    picture = Image.open(HERE / "overview.png").convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(HERE / "overview.png", optimize=True)
