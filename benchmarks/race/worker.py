"""A long-lived process that times one Python contestant. `worker.R` is its twin for R.

It reads one JSON job a line and runs it in a forked child, which the driver can stop without
losing the imports and the compiled code. Replies are JSON lines that begin with "@".
"""

import contextlib
import copy
import importlib
import importlib.metadata
import json
import multiprocessing
import os
import sys
import time
import traceback
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from benchmarks.race import contestants

# These load or compile Numba code, which the children should inherit. The others use OpenMP,
# which must not have started before a fork.
WARM_BEFORE_FORK = ("shrinkage", "skglm")


def reply(**message):
    print("\n@" + json.dumps(message), flush=True)


def read_task(folder, tighten=1.0):
    folder = Path(folder)
    task = SimpleNamespace(**json.loads((folder / "task.json").read_text()), tighten=tighten)
    values, shape = np.fromfile(folder / "X").astype(task.dtype, copy=False), (task.n, task.p)
    if task.sparse:
        indices, pointers = (np.fromfile(folder / name, np.int32) for name in ("indices", "pointers"))
        task.X = sparse.csc_matrix((values, indices, pointers), shape=shape)
    else:
        task.X = values.reshape(shape, order="F")
    task.y = np.fromfile(folder / "y").reshape(-1, task.n).T.squeeze().astype(task.dtype, order="C")
    task.folds, task.lambdas = np.fromfile(folder / "folds", np.int32), np.array(task.lambdas)
    return task


def memory(field):
    """VmRSS or VmHWM of this process in MB."""
    return int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0]) / 1024


def reset_peak_memory():
    Path("/proc/self/clear_refs").write_text("5")
    return memory("VmRSS")


def warm_up(contestant, job):
    task = read_task(job["miniature"])
    if task.mode == "cv":  # a CV on other processes would leave this one cold
        path_task = copy.copy(task)
        path_task.mode = "path"
        contestant(path_task)[0]()
    contestant(task)[0]()


@contextlib.contextmanager
def numba_activity():
    """Yields a list that ends up non-empty if Numba compiled or loaded a function."""
    durations = []
    events = sys.modules.get("numba.core.event")
    with (
        events.install_timer("numba:compiler_lock", durations.append) if events else contextlib.nullcontext()
    ):
        yield durations


def first_call(call):
    """A call's result, its time and its extra peak memory."""
    before, start = reset_peak_memory(), time.perf_counter()
    result = call()
    return result, time.perf_counter() - start, memory("VmHWM") - before


def run(contestant, job):
    call, read = contestant(read_task(job["folder"], job["tighten"]))
    reply(started=True)
    with numba_activity() as loaded:
        result, seconds, megabytes = first_call(call)
    reply()  # any reply stops the driver's clock
    if loaded:  # the warm-up missed a kernel, so that call was not warm
        del result
        result, seconds, megabytes = first_call(call)
    times = [seconds]
    while len(times) < job["repeats"] and sum(times) < job["budget"]:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    if read:
        for name, values in zip(("coefs", "intercepts", "lambdas"), read(result), strict=False):
            np.asarray(values, float).tofile(Path(job["folder"], name))
    reply(seconds=min(times), megabytes=megabytes)


def attempt(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        traceback.print_exc()
        reply(error=repr(error)[:200])
        return False
    return True


def serve(name):
    warnings.simplefilter("ignore")
    importlib.import_module("sklearn.linear_model" if name == "sklearn" else name)
    reply(version=importlib.metadata.version("scikit-learn" if name == "sklearn" else name))
    contestant, early = getattr(contestants, name), name in WARM_BEFORE_FORK
    for job in map(json.loads, sys.stdin):
        if not early or attempt(warm_up, contestant, job):
            child = os.fork()
            if child == 0:
                if early or attempt(warm_up, contestant, job):
                    attempt(run, contestant, job)
                for process in multiprocessing.active_children():  # joblib keeps its workers
                    process.kill()
                os._exit(0)
            os.waitpid(child, 0)
        reply(done=True)


if __name__ == "__main__":
    serve(sys.argv[1])
