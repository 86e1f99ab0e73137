import os
import shutil
import subprocess
import sys
from pathlib import Path

import shrinkage

CALLEE = "from shrinkage._support.compiled.decorators import callee\n@callee\ndef value():\n    return {}\n"
KERNEL = """
from shrinkage._support.compiled.decorators import kernel
from shrinkage.called import value
@kernel
def run():
    return value()
"""


def test_a_changed_callee_and_a_truncated_file_are_compiled_again(tmp_path):
    package = tmp_path / "shrinkage"
    shutil.copytree(Path(shrinkage.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "calling.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def run():
        command = [sys.executable, "-c", "from shrinkage.calling import run; print(run())"]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return result.stdout.strip(), "compiling" in result.stderr

    for value in ("1", "2"):
        (package / "called.py").write_text(CALLEE.format(value))
        assert run() == (value, True)
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:100])
    assert run() == ("2", True)
    assert run() == ("2", False)
