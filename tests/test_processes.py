"""A fit as a guest in someone else's process: imports, signals, threads, forks and a read-only disk."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from family_problems import FAMILIES, make_problem
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import shrinkage as sh

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def python(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


def test_fit_on_arrays_imports_no_frame_plotting_or_scikit_learn_module():
    code = """
        import sys, numpy as np, scipy.sparse, shrinkage as sh
        X = np.random.default_rng(0).standard_normal((50, 4))
        sh.fit(scipy.sparse.csr_array(X), X[:, 0] + X[:, 1] ** 2)[-1].predict(X)
        sh.cross_validate(X, X[:, 0] > X[::-1, 1], family="binomial", n_lambdas=5).model().predict(X)
        print(*{name.partition(".")[0] for name in sys.modules})
    """
    loaded = set(subprocess.check_output(python(code), text=True).split())
    assert "numba" in loaded
    heavy = "pandas polars pyarrow narwhals duckdb matplotlib plotly bokeh sklearn torch dask rich typer"
    assert not loaded & set(heavy.split())


@posix_only
@pytest.mark.parametrize("call", ["fit", "cross_validate"])
def test_ctrl_c_ends_a_long_fit_and_leaves_the_process_usable(call):
    code = f"""
        import signal, numpy as np, shrinkage as sh
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        X, y = rng.standard_normal((100_000, 50)), rng.random(100_000) < 0.5
        before = sh.fit(X[:200], y[:200], "binomial").coefs
        try:
            print("started", flush=True)
            if "{call}" == "fit":
                sh.fit(X, y, "binomial", lambdas=np.geomspace(1e-2, 1e-4, 100_000), tol=1e-8)
            else:
                sh.cross_validate(X, y, folds=5000, family="binomial", n_lambdas=5)
        except KeyboardInterrupt:
            print("interrupted", np.array_equal(before, sh.fit(X[:200], y[:200], "binomial").coefs))
    """
    with subprocess.Popen(python(code), stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "started\n"
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[0] == "interrupted True\n"
        finally:
            process.kill()


def curve(family):
    return make_problem(family, 1500, 20).cross_validate(folds=3, threads=2).mean


def blas_threads():
    return {entry["filepath"]: entry["num_threads"] for entry in threadpool_info()}


def test_fits_from_several_threads():
    expected, before = list(map(curve, FAMILIES)), blas_threads()
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(np.hstack(list(pool.map(curve, FAMILIES))), np.hstack(expected), rtol=1e-9)
    assert blas_threads() == before


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.skipif(sys.platform == "darwin", reason="Accelerate can be neither limited nor forked")
def test_fit_after_a_fork():
    expected = curve("binomial")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(curve, ["binomial"]).get(timeout=120), expected, rtol=1e-9)


@pytest.mark.skipif(sys.platform == "darwin", reason="Accelerate can be neither limited nor forked")
def test_one_thread_means_one_thread():
    problem = make_problem("binomial", 20_000, 100)
    problem.cross_validate(folds=3, threads=1)  # also lets idle BLAS threads stop spinning
    process, thread = time.process_time(), time.thread_time()
    problem.cross_validate(folds=3, threads=1)
    assert time.process_time() - process < 1.3 * (time.thread_time() - thread)


def test_installation_with_nowhere_to_write(tmp_path):
    # Permissions do not stop root, so a file stands wherever a cache folder would be made.
    package = tmp_path / "shrinkage"
    shutil.copytree(Path(sh.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    blocked = str(package / "__pycache__" / "cache")
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    code = """
        import shrinkage as sh
        print(sh.fit([[-1.0], [1.0]], [-2.0, 2.0], lambdas=[0.5]).coefs[0, 0], sh.__file__)
    """
    output = subprocess.check_output(python(code), text=True, env=environment, cwd=tmp_path)
    slope, location = output.strip().split(maxsplit=1)
    assert float(slope) == pytest.approx(1.5)
    assert Path(location).parent.samefile(package)


def test_reading_a_file_does_not_wait_for_numba():
    code = "import sys, shrinkage.cli.source; print('numba' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "False\n"
    )
