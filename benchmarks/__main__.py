"""Time shrinkage and its peers side by side, and print the table. See benchmarks/README.md."""

import argparse
import fnmatch
import json
import sys
import tempfile
from itertools import groupby
from pathlib import Path

from benchmarks.race import table
from benchmarks.race.cases import DEFAULTS, REAL_DATA, SUITES
from benchmarks.race.driver import OURS, PEERS, Task, Worker, can_solve, time_certified, time_once

LEAD = 1.25  # a peer within this factor of the fastest is still a contender


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=["*"], help=f"names or patterns, or the suites {', '.join(SUITES)}")
    add("--modes", default=",".join(table.TITLES), help="default: %(default)s")
    add("--peers", default=",".join(PEERS), help="default: %(default)s")
    add("--only-ours", action="store_true", help="time and certify shrinkage alone")
    add("--only-peers", action="store_true", help="leave shrinkage out")
    add("--leaders", action="store_true", help="of the peers in the results file, rerun only the fastest")
    add("--equal-accuracy", type=float, metavar="RATIO", help="also tighten the peers until they are "
        "certified, giving up at RATIO times our time")  # fmt: skip
    add("--limit", type=float, default=60, help="the most seconds for one call (default: %(default)s)")
    add("--results", type=Path, help="a JSON-lines file to append to, so that a run can go in pieces")
    add("--tuning", action="store_true", help="give the users' workloads other sizes and seeds")
    add("--avx2", action="store_true", help="switch AVX-512 off in NumPy, OpenBLAS and Numba, for everyone")
    add("--table", action="store_true", help="print the table of the results file, and run nothing")
    add("--list", action="store_true", help="list the cases")
    add("--verbose", action="store_true", help="show the peers' error output")
    return parser.parse_args()


def chosen_cases(patterns):
    for suite, members in SUITES.items():
        for case in members:
            if suite in patterns or any(fnmatch.fnmatch(case.name, pattern) for pattern in patterns):
                if case.file and not (REAL_DATA / case.file).exists():
                    print(f"Skipping {case.name}: {REAL_DATA / case.file} is absent.", file=sys.stderr)
                else:
                    yield case


def contenders(records):
    best = table.fastest(records)
    close = [r for r in table.ranking(records) if not r.get("cut") and r["seconds"] <= LEAD * best["seconds"]]
    return [r["name"] for r in close or [best] if r]


class Race:
    def __init__(self, options, folder):
        self.options, self.folder, self.workers = options, folder, {}
        self.file = options.results or folder / "results.jsonl"
        self.results = table.read_results(self.file)

    def installed(self, name):
        if name not in self.workers:
            self.workers[name] = Worker(name, self.options.verbose, self.options.avx2)
            if not self.workers[name].version:
                print(f"Skipping {name}: it is not installed.", file=sys.stderr)
        return self.workers[name].version is not None

    def keep(self, task, mode, name, record):
        record |= {"case": task.case.name, "mode": mode, "name": name, "shape": task.shape}
        record["version"] = self.workers[name].version
        self.results[task.case.name, mode][name] = record
        with self.file.open("a") as file:
            print(json.dumps(record), file=file)
        verdict = f"kkt {record['kkt']:.1e}" if "kkt" in record else record.get("error", "")
        print(f"{task.case.name:24}{mode:8}{name:10}{table.seconds(record):>9} s  {verdict}", file=sys.stderr)
        return record

    def peers(self, case, mode):
        """The peers to time, the likeliest winner first so that the others are cut off early."""
        able = [p for p in self.options.peers.split(",") if can_solve(p, case, mode)]
        if self.options.only_ours:
            return []
        earlier, paths = self.results[case.name, mode], self.results[case.name, mode.replace("cv", "path")]
        if self.options.leaders and table.ranking(earlier):
            able = [p for p in able if p in contenders(earlier)]
        elif mode.endswith("cv") and table.ranking(paths):
            # CV is eleven paths. glmnet always runs: it alone of the path solvers uses one core for a
            # path and two for the folds.
            able = [p for p in able if p in contenders(paths) or p == "glmnet"]
        first = contenders(earlier) or contenders(paths)
        return sorted(able, key=lambda p: p not in first)

    def run(self, case, modes):
        task = Task(case, self.folder / "task", raw=modes[0] in DEFAULTS)
        miniature = Task(case.miniature(), self.folder / "miniature")
        for mode in modes:
            task.set_mode(mode)
            miniature.set_mode(mode, points=5)
            limit = self.options.limit
            if not self.options.only_peers and self.installed(OURS):
                self.keep(task, mode, OURS, time_once(self.workers[OURS], task, miniature, limit))
            for name in filter(self.installed, self.peers(case, mode)):
                record = self.keep(task, mode, name, time_once(self.workers[name], task, miniature, limit))
                limit = min(limit, 1.15 * record.get("seconds", limit) + 0.1)
            if mode == "path" and self.options.equal_accuracy:
                self.run_certified(task, miniature)

    def run_certified(self, task, miniature):
        records = self.results[task.case.name, "path"]
        limit = self.options.equal_accuracy * records.get(OURS, {}).get("seconds", self.options.limit)
        limit = min(max(limit, 0.05), self.options.limit)
        for record in table.ranking(records):
            name, record = record["name"], dict(record)
            if record["seconds"] < limit and self.installed(name):
                record = time_certified(name, self.workers[name], task, miniature, limit, record)
            else:  # slower than the limit even at its defaults
                record["cut"] = not record.get("kkt", 1) <= 1e-4
            if "seconds" in record and not record["cut"]:
                limit = min(limit, 1.15 * record["seconds"] + 0.1)
            if self.installed(name):
                self.keep(task, "equal", name, record)


def main():
    options = parse_arguments()
    cases = list(chosen_cases(options.cases))
    if options.list:
        print("\n".join(f"{case.name:26}{', '.join(case.modes)}" for case in cases))
        return
    with tempfile.TemporaryDirectory() as folder:
        race = Race(options, Path(folder))
        try:
            for case in [] if options.table else cases:
                wanted = [mode for mode in case.modes if mode in options.modes.split(",")]
                for _, modes in groupby(wanted, DEFAULTS.__contains__):
                    race.run(case.for_tuning() if options.tuning else case, list(modes))
        finally:
            for worker in race.workers.values():
                worker.close()
    print(table.markdown(race.results, [case.name for case in cases]))


if __name__ == "__main__":
    main()
