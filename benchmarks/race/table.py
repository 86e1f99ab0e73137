"""The results file, one JSON record a line, and its Markdown table."""

import json
from collections import defaultdict
from statistics import geometric_mean

from benchmarks.race.cases import SUITES
from benchmarks.race.driver import OURS, TOLERANCE

TITLES = {
    "default-path": "Paths, by default calls",
    "default-cv": "Cross-validation, by default calls",
    "path": "Paths on a shared grid",
    "cv": "Cross-validation on a shared grid",
    "one": "One lambda",
    "predict": "Prediction",
}


def read_results(file):
    """{(case, mode): {contestant: its latest record}}. The mode "equal" is a path at equal accuracy."""
    results = defaultdict(dict)
    for record in map(json.loads, file.read_text().splitlines() if file.exists() else []):
        results[record["case"], record["mode"]][record["name"]] = record
    return results


def ranking(records):
    """The timed peers, fastest first. One that was cut off counts at the time of the cut."""
    timed = [r for name, r in records.items() if name != OURS and "seconds" in r]
    return sorted(timed, key=lambda r: (r["seconds"], r.get("cut", False)))


def fastest(records):
    """The quickest peer that finished, or failing that the earliest cut, which is a lower bound."""
    ranked = ranking(records)
    return next((r for r in ranked if not r.get("cut")), ranked[0] if ranked else {})


def seconds(record):
    if "seconds" not in record:
        return "failed" if "error" in record else ""
    text = (">" if record.get("cut") else "") + f"{record['seconds']:.3g}"
    return text + (f" ({record['unsolved']} lambdas unsolved)" if record.get("unsolved") else "")


def number(record, key, style):
    return format(record[key], style) if key in record else ""


def ratio(ours, peer, collected):
    if "seconds" not in ours or ours.get("cut") or not peer:
        return ""
    collected.append((peer["seconds"] / ours["seconds"], peer.get("cut", False)))
    return f"{'>' * collected[-1][1]}{collected[-1][0]:.1f}"


def mean_ratio(collected):
    values, bounds = zip(*collected, strict=True)
    return f"{'at least ' * any(bounds)}{geometric_mean(values):.1f} over {len(values)} cases"


def section(results, mode, names):
    rows, ratios, equal_ratios = [], [], []
    for name in names:
        records = results.get((name, mode))
        if not records:
            continue
        ours, peer = records.get(OURS, {}), fastest(records)
        others = [f"{n} {seconds(r)}" for n, r in records.items() if r is not ours and r is not peer]
        equal = ranking(results.get((name, "equal"), {})) if mode == "path" else []
        row = {
            "Case": name,
            "n x p": "{:,} x {:,}".format(*next(iter(records.values()))["shape"]),
            "Ours, s": seconds(ours),
            "Lambdas": number(ours, "lambdas", "d"),
            "kkt": number(ours, "kkt", ".0e") + " NOT CERTIFIED" * (not ours.get("kkt", 0) <= TOLERANCE),
            "MB": number(ours, "megabytes", ".0f"),
            "Fastest peer, s": f"{peer.get('name', '')} {seconds(peer)}".strip(),
            "Its kkt": number(peer, "kkt", ".0e"),
            "Its MB": number(peer, "megabytes", ".0f"),
            "Ratio": ratio(ours, peer, ratios),
            "At equal accuracy": ratio(ours, equal[0] if equal else {}, equal_ratios),
            "Other peers, s": ", ".join(others),
        }
        rows.append(row)
    if not rows:
        return []
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [f"### {TITLES[mode]}", "", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
    lines += [f"| {' | '.join(row[column] for column in columns)} |" for row in rows]
    if ratios:
        equal = f"; at equal accuracy, {mean_ratio(equal_ratios)}" if equal_ratios else ""
        lines += ["", f"Geometric mean of the ratios: {mean_ratio(ratios)}{equal}."]
    return [*lines, ""]


def markdown(results, names=None):
    names = names or [case.name for suite in SUITES.values() for case in suite]
    lines = [line for mode in TITLES for line in section(results, mode, names)]
    versions = {name: r["version"] for records in results.values() for name, r in records.items()}
    lines.append("`>` marks a peer that was stopped at that time, or a ratio that is only a lower bound.")
    lines.append("Versions: " + ", ".join(f"{name} {version}" for name, version in versions.items()) + ".")
    return "\n".join(lines)
