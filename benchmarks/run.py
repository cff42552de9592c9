"""Time likreg beside its peers, check that the answers agree, and print a Markdown table.

    python benchmarks/run.py [PATTERN]

Only the jobs whose names match the regular expression run. A peer that fails, or gives another answer, is listed but
is not the one to beat. The exit status is 1 if a job has peers and none agrees.
"""

from __future__ import annotations

import re
import subprocess
import sys
import time
import warnings
from typing import Any

import numpy as np
from jobs import all_jobs
from protocol import Job, Timed, Way


def measure(way: Way) -> tuple[Any, float]:
    """The answer of a first, warming call, and the best time of at least three more, or of one if it is slow."""
    answer, times, began = way(), [], time.perf_counter()
    if isinstance(answer, Timed):
        return answer
    while time.perf_counter() - began < (1.5 if len(times) >= 3 else 3.0):
        start = time.perf_counter()
        way()
        times.append(time.perf_counter() - start)
    return answer, min(times)


def agree(own: Any, other: Any, tolerance: float) -> bool:
    own, other = np.asarray(own), np.asarray(other)
    return own.shape == other.shape and bool((np.abs(own - other) <= tolerance * own[1]).all())


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def compare(name: str, job: Job) -> bool:
    own, seconds = measure(job.likreg)
    rivals, notes = [], []
    for peer, way in job.peers.items():
        try:
            answer, taken = measure(way)
        except subprocess.TimeoutExpired as error:
            notes.append(f"{peer} over {error.timeout:.0f} s")
            continue
        except Exception as error:
            notes.append(f"{peer} fails ({type(error).__name__})")
            continue
        agrees = agree(own, answer, job.tolerance)
        rivals += [taken] * agrees
        notes.append(f"{peer} {duration(taken)}" + ("" if agrees else " (another answer)"))
    ratio = f"{min(rivals) / seconds:.{1 + (min(rivals) < 2 * seconds)}f}x" if rivals else "none"
    goal = "" if np.isnan(job.goal) else f"{job.goal:.2g}x"
    print(f"| {name} | {duration(seconds)} | {', '.join(notes)} | {ratio} | {goal} |", flush=True)
    return bool(rivals) or not job.peers


def main(pattern: str = "") -> int:
    warnings.simplefilter("ignore")
    print("| Job | likreg | Peers | Ratio | Goal |\n|---|---|---|---|---|")
    agreed = [compare(name, make()) for name, make in all_jobs() if re.search(pattern, name)]
    return int(not all(agreed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
