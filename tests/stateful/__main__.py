"""Plays many sequences, logs its progress, and shows a short sequence for each kind of fault.

python -m tests.stateful --sequences 1000 --seed 0 [--postgres]
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing

from tests.stateful.search import Player
from tests.support.postgres import running_postgres


def log(text):
    print(time.strftime("%H:%M:%S"), text, flush=True)


def search(player, asked):
    faults, counts = Counter(), Counter()
    for done, seed in enumerate(range(asked.seed, asked.seed + asked.sequences), 1):
        report = player.play(seed)
        counts += report.counts
        if report.fault:
            faults[report.fault] += 1
            is_new = faults[report.fault] == 1 and not asked.whole
            log(player.shortened(report) if is_new else report)
        elif asked.verbose:
            log(report)
        if done % 100 == 0 or done == asked.sequences:
            log(f"{done} sequences, {faults.total()} failed {dict(faults)}. Made: {dict(sorted(counts.items()))}")
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sequences", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first sequence; each next one adds 1")
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL server for the workspace")
    parser.add_argument("--without", nargs="+", default=(), metavar="NAME", help="operations, ctrl-c, fork or kill")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a step has hung")
    parser.add_argument("--whole", action="store_true", help="don't shorten the sequences that fail")
    parser.add_argument("--verbose", action="store_true", help="show those that pass too")
    asked = parser.parse_args()
    with ExitStack() as stack:
        server = stack.enter_context(running_postgres()) if asked.postgres else None
        places = (lambda: {"database": server.url(server.create())}) if server else dict
        return bool(search(stack.enter_context(closing(Player(places, asked.without, asked.patience))), asked))


if __name__ == "__main__":
    sys.exit(main())
