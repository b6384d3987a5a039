"""Runs benchmarks and prints one JSON line for each result. Run nothing else on the machine meanwhile."""

import argparse
from pathlib import Path

import uvloop

from bench import (
    applying,
    comparison,
    destinations,
    fairness,
    features,
    history,
    holds,
    interfaces,
    sharing,
    stages,
    traffic_shapes,
)
from shared.runtime.process_tuning import raise_open_files_limit

SUITES = {
    suite.__name__.replace("_", "-"): suite
    for suite in (
        *(comparison.compare, comparison.tenfold, comparison.scaling, stages.stages, interfaces.interfaces),
        *(fairness.fairness, holds.neighbours, holds.limits, holds.replay, holds.retention),
        *(features.presets, features.observation, features.refusals, features.large_bodies, features.actions),
        *(traffic_shapes.shapes, traffic_shapes.backlog, history.history, sharing.sharing, destinations.destinations),
        applying.applying,
    )
}


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"{', '.join(SUITES)}; all by default")
    parser.add_argument("--runs", type=int, default=3, help="how many alternating runs a median is taken of")
    parser.add_argument("--payloads", type=Path, help="GitHub-like bodies, one JSON object a line")
    parser.add_argument("--case", action="append", help="in the suites that have cases, only the cases that start so")
    options = parser.parse_args()
    if unknown := set(options.suites) - SUITES.keys():
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    raise_open_files_limit()
    for name in options.suites or SUITES:
        uvloop.run(SUITES[name](options))


if __name__ == "__main__":
    main()
