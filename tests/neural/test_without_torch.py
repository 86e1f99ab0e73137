import subprocess
import sys


def test_the_import_says_how_to_install_pytorch():
    code = "import sys; sys.modules['torch'] = None; import shrinkage.neural"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "shrinkage[neural]"' in run.stderr.splitlines()[-1]
