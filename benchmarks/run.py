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


def best_times(ways: dict[str, Way]) -> dict[str, float]:
    """The ways take turns, so that a slow spell of the machine falls on all of them."""
    best: dict[str, float] = {}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            if best.get(name, 0) < SLOW:
                best[name] = min(best.get(name, np.inf), best_of_turn(way))
    return best


def agree(own: Any, other: Any, tolerance: float) -> bool:
    own, other = np.asarray(own), np.asarray(other)
    return own.shape == other.shape and bool((np.abs(own - other) <= tolerance * own[1]).all())


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def compare(name: str, job: Job) -> bool:
    answers, notes = {"likreg": job.likreg()}, dict.fromkeys(job.peers, "")
    for peer, way in job.peers.items():
        try:
            answers[peer] = way()
        except subprocess.TimeoutExpired as error:
            notes[peer] = f"{peer} over {error.timeout:.0f} s"
        except Exception as error:
            notes[peer] = f"{peer} fails ({type(error).__name__})"
    ways = {"likreg": job.likreg, **job.peers}
    times = best_times({who: ways[who] for who, answer in answers.items() if not isinstance(answer, Timed)})
    timed = {who: answer if isinstance(answer, Timed) else (answer, times[who]) for who, answer in answers.items()}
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
