"""Hands each task to the contestants' processes, one at a time, and has the referee check the answers."""

import contextlib
import json
import os
import queue
import shutil
import subprocess
import sys
import threading
from dataclasses import asdict
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

from benchmarks.race import cases

OURS = "shrinkage"
PEERS = ("adelie", "glmnet", "sklearn", "grpreg", "glum", "celer", "skglm")
TOLERANCE = 1e-4
HERE = Path(__file__).resolve().parent
# What makes NumPy, OpenBLAS and Numba use AVX2 on a processor that has AVX-512.
AVX2_ONLY = {
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "znver3",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+f16c",
}


def can_solve(peer, case, mode):
    """Whether a peer has this family and penalty, with an unpenalised intercept."""
    family = "multi-response" if case.family == "gaussian" and case.responses > 1 else case.family
    plain = case.penalty in ("lasso", "elastic_net", "ridge")
    if mode == "predict":
        return peer in ("glmnet", "sklearn")
    if mode in cases.DEFAULTS and peer not in ("glmnet", "adelie", "glum", "sklearn"):
        return False
    if peer == "grpreg":
        return case.penalty in ("mcp", "scad") or case.columns == "orthonormal"
    if peer == "glmnet":
        return plain
    if peer == "adelie":  # its multinomial is grouped only
        known = ("gaussian", "multi-response", "binomial", "poisson", "cox")
        return family in known and (plain or case.penalty == "group")
    if peer == "sklearn":
        return plain and family in ("gaussian", "multi-response", "binomial", "multinomial")
    if peer == "glum":  # it forms a p by p Hessian
        return plain and family not in ("multi-response", "multinomial", "cox") and case.p <= 10_000
    if peer == "celer":
        return case.family == "gaussian" and case.penalty in ("lasso", "elastic_net", "group")
    if case.family == "gaussian":
        return case.penalty != "ridge"
    return family in ("binomial", "poisson", "gamma", "cox") and case.penalty in ("lasso", "elastic_net")


def command(name):
    if name in ("glmnet", "grpreg"):
        rscript = os.environ.get(f"{name.upper()}_RSCRIPT", "Rscript")
        return [rscript, str(HERE / "worker.R"), name]
    return [os.environ.get(f"{name.upper()}_PYTHON", sys.executable), "-m", "benchmarks.race.worker", name]


class Worker:
    """One contestant's process. `version` is None if it is not installed."""

    def __init__(self, name, verbose=False, avx2=False):
        self.version, self.process, self.replies = None, None, queue.Queue()
        if shutil.which(command(name)[0]):
            environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
            self.process = subprocess.Popen(
                command(name),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if verbose or name == OURS else subprocess.DEVNULL,
                text=True,
                cwd=HERE.parents[1],
                env=environment | {"OMP_NUM_THREADS": "2"} | (AVX2_ONLY if avx2 else {}),
            )
            threading.Thread(target=self._listen, daemon=True).start()
            self.version = self.replies.get().get("version")

    def _listen(self):
        for line in self.process.stdout:
            if line.startswith("@"):
                self.replies.put(json.loads(line[1:]))
        self.replies.put({"done": True, "error": "the process ended"})

    def _stop_children(self):
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()

    def time(self, job, limit):
        """Run a job. If its first call outlasts `limit`, stop it and mark the record as `cut`."""
        print(json.dumps(job), file=self.process.stdin, flush=True)
        record, timeout = {}, None
        while not record.pop("done", False):
            try:
                record |= self.replies.get(timeout=timeout)
            except queue.Empty:
                self._stop_children()
                record |= {"seconds": limit, "cut": True}
            timeout = limit if record.pop("started", False) else None
        return record if "seconds" in record else {"error": record.get("error", "crashed")}

    def close(self):
        if self.process and self.process.poll() is None:
            self._stop_children()
            self.process.kill()


class Task:
    """A case's data, written where every contestant can read it."""

    def __init__(self, case, folder, raw=False):
        self.case, self.folder = case, Path(folder)
        self.folder.mkdir(exist_ok=True)
        X, y, self.referee, self.grid = cases.build(case, raw)
        self.shape, self.sparse = X.shape, sparse.issparse(X)
        (X.data if self.sparse else X.ravel("F")).astype(float, copy=False).tofile(self.folder / "X")
        if self.sparse:
            X.indices.astype(np.int32).tofile(self.folder / "indices")
            X.indptr.astype(np.int32).tofile(self.folder / "pointers")
        y.ravel("F").tofile(self.folder / "y")
        (np.random.default_rng(1).permutation(len(y)) % 10).astype(np.int32).tofile(self.folder / "folds")

    def set_mode(self, mode, points=100):
        self.lambdas = self.grid[50:51] if mode in ("one", "predict") else self.grid[:points]
        settings = asdict(self.case) | {
            "mode": mode.removeprefix("default-"),
            "default": mode in cases.DEFAULTS,
            "n": self.shape[0],
            "p": self.shape[1],
            "sparse": self.sparse,
            "lambdas": self.lambdas.tolist(),
            "l1_ratio": self.referee.l1_ratio,
            "theta": cases.THETA,
            "group_size": cases.GROUP_SIZE,
        }
        (self.folder / "task.json").write_text(json.dumps(settings))

    def judge(self):
        """The worst kkt of the answer that a contestant left, and how many lambdas it solved."""
        answer = self.folder / "coefs"
        if not answer.exists():
            return {}
        coefs = np.fromfile(answer).reshape(-1, self.shape[1], self.referee.K)
        answer.unlink()
        intercepts = None if self.case.family == "cox" else np.fromfile(self.folder / "intercepts")
        if (own := self.folder / "lambdas").exists():  # a default call's own grid
            lambdas = np.fromfile(own)
            own.unlink()
            return {"kkt": float(self.referee.kkt(lambdas, coefs, intercepts).max()), "lambdas": len(lambdas)}
        with np.errstate(all="ignore"):
            worst = self.referee.kkt(self.lambdas[: len(coefs)], coefs, intercepts).max()
        return {"kkt": float(worst), "unsolved": len(self.lambdas) - len(coefs)}


def time_once(worker, task, miniature, limit, tighten=1.0):
    """The best of up to 20 calls, begun within 0.7 s, with the referee's verdict."""
    job = {"folder": str(task.folder), "miniature": str(miniature.folder), "tighten": tighten}
    return worker.time(job | {"repeats": 20, "budget": 0.7}, limit) | task.judge()


def time_certified(name, worker, task, miniature, limit, record):
    """Tighten a peer's tolerance until it is certified. A record that is `cut` is a lower bound."""
    if "kkt" not in record:
        record = time_once(worker, task, miniature, limit)
    tighten = 1.0
    power = 2 if name in ("glmnet", "adelie") else 1  # they bound the square of a step
    for _ in range(4):
        if record.get("kkt", 0) <= TOLERANCE or record["seconds"] > limit:
            break
        tighten *= max((0.7 * TOLERANCE / record["kkt"]) ** power, 1e-10)
        record = time_once(worker, task, miniature, limit, tighten)
    certified = record.get("kkt", np.inf) <= TOLERANCE and not record["unsolved"]
    return record | {"cut": not certified, "tighten": tighten}
