#!/usr/bin/env python3
"""What saving the report costs the `server` example, and what GPUTIME_SLOW keeps of its timeline."""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
from collections import Counter
from statistics import fmean, stdev

REQUESTS, PAIRS = 10_000, 16
# Student's t for 95%, with 15 degrees of freedom.
T = 2.13

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("program", help="the example, built for release")
parser.add_argument("--keep", help="where to leave the timeline of slow calls, for .ci/perfetto")
args = parser.parse_args()
folder = tempfile.TemporaryDirectory()
report, full, slow = (f"{folder.name}/{name}.json" for name in ("report", "full", "slow"))
slow = args.keep or slow


def seconds(**variables):
    ran = subprocess.run([args.program, str(REQUESTS)], env={**os.environ, **variables}, capture_output=True, text=True, check=True)
    return float(re.search(r"requests in (\S+) s", ran.stdout)[1])


def verdict(holds, fails=True):
    return "met" if holds else "MISSED" if fails else "undecided"


def slices(path):
    with open(path) as file:
        return [record for record in json.load(file) if record["ph"] in "Xb"]


def ratio():
    took = {saves: seconds(**{"GPUTIME_JSON": report} if saves else {}) for saves in random.sample([True, False], 2)}
    return took[True] / took[False] - 1


print("\n## A server")
added = [ratio() for _ in range(PAIRS)]
mean, error = fmean(added), T * stdev(added) / PAIRS**0.5
print(f"Saving adds {mean:+.2%} ± {error:.2%}, and {max(added):+.2%} in the worst pair; target 0.5%: {verdict(mean + error < 0.005, mean - error > 0.005)}")

seconds(GPUTIME_TRACE=full)
took = seconds(GPUTIME_TRACE=slow, GPUTIME_SLOW="50ms")
ids = sorted(int(it["args"]["fields"]["id"]) for it in slices(slow) if it["name"] == "request")
kept, everything = (Counter(it["cat"] for it in slices(path)) for path in (slow, full))
is_whole = all(kept[what] * REQUESTS == 5 * everything[what] for what in ("call", "kernel"))
print(f"It keeps {ids}, with {dict(kept)}, in a run of {took} s: {verdict(is_whole and ids == [REQUESTS * n // 6 for n in range(1, 6)])}")
small, large = map(os.path.getsize, (slow, full))
print(f"That is {small} bytes of {large}, {small / large:.3%}; target 1%: {verdict(small < large / 100)}")
