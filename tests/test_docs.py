"""Every example in the README and the manual runs.

A page's Python blocks share one namespace. They run in order with its `shrinkage` commands, in a
temporary folder that holds examples/.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
from os import environ
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
OPTIONAL = {"torch", "dask", "distributed", "xarray", "cupy"}


def examples(page):
    """(line number, language, text) of each Python block, and of each command that uses examples/."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        line, language, body = text.count("\n", 0, block.start(2)), block[1], textwrap.dedent(block[2])
        if language == "python":
            yield line, "python", body
        elif language in ("sh", "bash", "shell", "console"):
            for command in re.findall(r"^(?:\$ )?(shrinkage .*)", body.replace("\\\n", " "), re.MULTILINE):
                if "examples/" in command:
                    yield line, "shell", command


def run_command(command):
    # Without an output file, `explore` would open a browser; `true` stands in for one.
    arguments = [sys.executable, "-m", *shlex.split(command, comments=True)]
    result = subprocess.run(
        arguments, env=environ | {"BROWSER": "true"}, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, f"{command}\n{result.stderr}"


def missing_extra(error):
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] in OPTIONAL:
            return error.name
        error = error.__cause__ or error.__context__
    return None


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(examples(page))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    namespace = {"__name__": "__main__"}
    try:
        for line, language, text in examples(page):
            if language == "python":  # padded, so that a traceback gives the page's own line numbers
                exec(compile("\n" * line + text, str(page), "exec"), namespace)
            else:
                run_command(text)
    except ImportError as error:
        if missing_extra(error):
            pytest.skip(f"{missing_extra(error)} is not installed")
        raise
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", page.read_text(encoding="utf-8"))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings], (
                link
            )


def test_the_api_reference_is_current():
    render = runpy.run_path(str(ROOT / "docs" / "generate_api.py"))["render"]
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == render()
