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

ROUNDS, TURN, SLOW = 4, 0.5, 3.0  # each way's turns, the seconds of a turn, and those of a call that gets only one


def best_of_turn(way: Way) -> float:
    """The best time of as many calls as fill a turn."""
    times: list[float] = []
    while sum(times) < TURN:
        start = time.perf_counter()
        way()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(job: Job) -> tuple[dict[str, Timed], dict[str, str]]:
    """Each way's answer and best time, and why the others have none. They take turns, to share any slow spell."""
    timed: dict[str, Timed] = {}
    failures: dict[str, str] = {}
    waiting = {"likreg": job.likreg, **job.peers}
    for _ in range(1 + ROUNDS):
        for who, way in list(waiting.items()):
            try:
                timed[who], is_done = after_turn(way, timed.pop(who, None))
            except Exception as error:
                if who == "likreg":
                    raise
                failures[who], is_done = failure(error), True
            if is_done:
                del waiting[who]
    return timed, failures


def after_turn(way: Way, before: Timed | None) -> tuple[Timed, bool]:
    """The result so far, and whether it is final. The first turn is one call, which gives the answer."""
    if before is None:
        return (answer, True) if isinstance(answer := way(), Timed) else (Timed(answer, np.inf), False)
    seconds = min(before.seconds, best_of_turn(way))
    return Timed(before.answer, seconds), seconds >= SLOW


def failure(error: Exception) -> str:
    if isinstance(error, subprocess.TimeoutExpired):
        return f"over {error.timeout:.0f} s"
    return f"fails ({type(error).__name__})"


def agree(own: Any, other: Any, tolerance: float) -> bool:
    own, other = np.asarray(own), np.asarray(other)
    return own.shape == other.shape and bool((np.abs(own - other) <= tolerance * own[1]).all())


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def compare(name: str, job: Job) -> bool:
    timed, failures = measure(job)
    notes = {peer: f"{peer} {failures.get(peer)}" for peer in job.peers}
    (own, seconds), rivals = timed.pop("likreg"), []
    for peer, (answer, taken) in timed.items():
        agrees = agree(own, answer, job.tolerance)
        rivals += [taken] * agrees
        notes[peer] = f"{peer} {duration(taken)}" + ("" if agrees else " (another answer)")
    ratio = f"{min(rivals) / seconds:.{1 + (min(rivals) < 2 * seconds)}f}x" if rivals else "none"
    goal = "" if np.isnan(job.goal) else f"{job.goal:.2g}x"
    print(f"| {name} | {duration(seconds)} | {', '.join(notes.values())} | {ratio} | {goal} |", flush=True)
    return bool(rivals) or not job.peers


def main(pattern: str = "") -> int:
    warnings.simplefilter("ignore")
    print("| Job | likreg | Peers | Ratio | Goal |\n|---|---|---|---|---|")
    agreed = [compare(name, make()) for name, make in all_jobs() if re.search(pattern, name)]
    return int(not all(agreed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
