"""Scores `ckpt-doctor cure` on public bug reports that were rebuilt as small projects.

    python benchmarks/field/judge.py [CASE_OR_ROUND...] [--keep FOLDER]

A case has `make.py`, which fills a folder with the project and its weights; `case.toml`, with the
faulty `command` and the `source` thread; and `cure.sh`, which makes the thread's own change and
runs the program. The program prints a RESULT line, of which the doctor knows nothing. Run this in
an environment that has ckpt-doctor and what the cases `need`.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
SETTINGS = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"}


class Score(NamedTuple):
    verdict: str
    false_alarm: bool
    seconds: float
    # Those of one run of the faulty command alone.
    own_seconds: float
    suspects: list[str]


def run(words: list, folder: Path) -> tuple[str, float]:
    """Return what the command printed if it succeeded, and its seconds."""
    path = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
    started = time.monotonic()
    done = subprocess.run(
        words,
        cwd=folder,
        env=os.environ | SETTINGS | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    return "" if done.returncode else done.stdout, time.monotonic() - started


def result(output: str) -> list[str]:
    lines = [line.split() for line in output.splitlines() if line.startswith("RESULT")]
    return lines[-1] if lines else []


def is_same(ours: list[str], theirs: list[str]) -> bool:
    def is_near(one: str, other: str) -> bool:
        try:
            return math.isclose(float(one), float(other), rel_tol=1e-4, abs_tol=1.5e-4)
        except ValueError:
            return one == other

    return len(ours) == len(theirs) > 0 and all(map(is_near, ours, theirs))


def complains(report: dict) -> bool:
    severities = {finding["severity"] for file in report["files"] for finding in file["findings"]}
    return bool(severities - {"info"})


def score(case: Path, home: Path) -> Score:
    facts = tomllib.loads((case / "case.toml").read_text())
    project, saved, known_cure = home / "project", home / "saved", ["sh", case / "cure.sh"]
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    run(["python", "make.py", project], case)
    shutil.copytree(project, saved, symlinks=True)

    def afresh(words: list) -> tuple[str, float]:
        # Always at the path where it was made, which a project may have recorded.
        shutil.rmtree(project)
        shutil.copytree(saved, project, symlinks=True)
        return run(words, project)

    def ask(name: str, *words: str | Path) -> tuple[dict | None, float]:
        path = home / f"{name}.json"
        _, seconds = afresh(["ckpt-doctor", "cure", "--report", path, *words])
        return json.loads(path.read_text()) if path.exists() else None, seconds

    faulty, own_seconds = afresh(facts["command"])
    right, healthy = [], None
    if facts["curable"]:
        right = result(afresh(known_cure)[0])
        if not right or is_same(result(faulty), right):
            raise SystemExit(f"{case} does not show its fault here. It needs {facts['needs']}.")
        healthy, _ = ask("healthy", "--", *known_cure)
    false_alarm = facts["curable"] and (not healthy or bool(healthy["cures"]) or complains(healthy))
    report, seconds = ask("faulty", "--apply", "--", *facts["command"])
    suspects = []
    if report is None:
        verdict = "not tested"
    elif report["cures"]:
        cure = report["cures"][0]
        suspects = cure["suspects"]
        verdict = "cured" if is_same(result(run(cure["command"], project)[0]), right) else "harmed"
    elif complains(report):
        verdict = "noticed" if facts["curable"] else "rightly not cured"
    else:
        verdict = "missed"
    return Score(verdict, false_alarm, seconds, own_seconds, suspects)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("places", nargs="*", type=Path, default=[HERE])
    parser.add_argument("--keep", type=Path, help="leave the projects and reports in this folder")
    options = parser.parse_args()
    found = (path for place in options.places for path in place.resolve().rglob("case.toml"))
    scores = []
    with tempfile.TemporaryDirectory() as scratch:
        for case in sorted(path.parent for path in found):
            scores.append(own := score(case, (options.keep or Path(scratch)).resolve() / case.name))
            verdict = f"{own.verdict}, false alarm" if own.false_alarm else own.verdict
            times = f"{own.seconds:.0f} s for {own.own_seconds:.1f} s"
            print(f"{case.name:44}{verdict:24}{times:18}{', '.join(own.suspects)}", flush=True)
    counts = Counter(own.verdict for own in scores)
    counts["false alarms"] = sum(own.false_alarm for own in scores)
    print(f"Of {len(scores)}:", ", ".join(f"{count} {name}" for name, count in counts.items()))
    ratio = statistics.median(own.seconds / own.own_seconds for own in scores)
    print(f"cure takes a median of {ratio:.1f} times one run of the faulty command.")


if __name__ == "__main__":
    main()
