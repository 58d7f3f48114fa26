#!/usr/bin/env python3
"""What gputime costs a real model, and how well a budget estimates it.

A host's speed drifts, so a process for each setting stays alive, and they answer requests in turn on
the same cores. Processes differ too, so there are several generations. An interval is that of the
mean over the generations, with 95% confidence.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
import time
from statistics import fmean, median, stdev

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("program", help="the binary `turns` of examples/candle")
parser.add_argument("tracer", help="tracer.cpp, built as in benches/run")
parser.add_argument("parts", nargs="*", help="any of sums, eager, graph and minute; the default is all")
parser.add_argument("--generations", type=int, default=10)
parser.add_argument("--minutes", type=int, default=2)
parser.add_argument("--newer", help="a later CUPTI, to trace graphs whole with too")
args = parser.parse_args()

REQUESTS = 4
# Student's t for 95%, by the degrees of freedom.
T = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14]
OFF, CUPTI, SPANS = {"GPUTIME": "off"}, {"GPUTIME_ENGINE": "cupti"}, {"GPUTIME_SPANS": "candle_transformers"}
SPLIT, BUDGET = {**SPANS, "GPUTIME_SPLIT_GRAPHS": "on"}, {**SPANS, "GPUTIME_BUDGET": "1%"}
TRACER = {**OFF, "CUDA_INJECTION64_PATH": args.tracer}


class Process:
    def __init__(self, variables, *flags):
        self.saved, self.log = tempfile.NamedTemporaryFile("r"), tempfile.TemporaryFile("w+")
        environment = {**os.environ, **variables, "GPUTIME_JSON": self.saved.name}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
        self.child = subprocess.Popen([args.program, *flags], env=environment, text=True, **pipes)
        self.requests = []

    def read(self):
        return self.child.stdout.readline() or exit(self.finish().text)

    def answer(self):
        """Keeps when each step began and how long it took. The first step is the prompt."""
        print(file=self.child.stdin, flush=True)
        instants = [int(instant) for instant in self.read().split()]
        self.requests.append([(began, ended - began) for began, ended in zip(instants, instants[1:])])

    def finish(self):
        self.child.stdin.close()
        status = self.child.wait()
        self.log.seek(0)
        self.text = self.log.read()
        if status:
            exit(f"status {status}: {self.text}")
        with open(self.saved.name) as file:
            self.report = json.loads(file.read() or "null")
        return self

    def step(self, typical=fmean):
        """The first request pays for start-up."""
        return median(typical(took for _, took in request[1:]) for request in self.requests[1:])

    def claim(self):
        """The share of its time that the report puts down to timing."""
        cost = (self.report or {}).get("overhead")
        busy = sum(took for request in self.requests for _, took in request)
        return cost and (cost["host_ns"] + cost.get("off_ns", [0])[0]) / busy


def once(variables, *flags, requests=1):
    process = Process(variables, *flags)
    process.read()
    for _ in range(requests):
        process.answer()
    return process.finish()


def generations(settings):
    for _ in range(args.generations):
        processes = {name: Process(*setting) for name, setting in settings.items()}
        for process in processes.values():
            process.read()
        for _ in range(REQUESTS):
            for process in random.sample(list(processes.values()), len(processes)):
                process.answer()
                # Its collector is still at work.
                time.sleep(0.02)
        for process in processes.values():
            process.child.stdin.close()
        yield {name: process.finish() for name, process in processes.items()}


def interval(samples):
    samples = list(samples)
    return fmean(samples), T[min(len(samples) - 2, len(T) - 1)] * stdev(samples) / len(samples) ** 0.5


def verdict(holds, fails=True):
    return "met" if holds else "MISSED" if fails else "undecided"


def compare(title, settings):
    print(f"\n## {title}\n{'':26}{'tokens/s':>9}{'time added':>19}{'of its time':>13}{'report says':>13}")
    runs = list(generations(settings))
    for name in settings:
        added, error = interval(run[name].step() / run["off"].step() - 1 for run in runs)
        speed, share = 1e9 / fmean(run[name].step() for run in runs), added / (1 + added)
        line = f"{name:26}{speed:9.1f}{added:+11.1%} ± {error:5.1%}{share:13.1%}"
        if runs[0][name].claim() and "budget" not in name:
            claim = fmean(run[name].claim() for run in runs)
            line += f"{claim:13.1%}  {verdict(abs(claim - share) <= 0.01 or share / 1.5 <= claim <= share * 1.5)}"
        print(line)
    return runs


def ratio(runs, name, other, target):
    """Of the times that two settings add."""
    added = [[run[key].step() - run["off"].step() for key in (name, other)] for run in runs]
    divisor = fmean(theirs for _, theirs in added)
    value = fmean(ours for ours, _ in added) / divisor
    _, error = interval((ours - value * theirs) / divisor for ours, theirs in added)
    outcome = verdict(value + error <= target, value - error > target)
    print(f"{name} adds {value:.2f} ± {error:.2f} × what {other} does; target {target}: {outcome}")


def shares(report):
    rows = [row for row in report["paths"] if row["path"][0].endswith("::decode") and row["gpu_ns"]]
    return {"/".join(id.rsplit("::")[-1] for id in row["path"]): row["gpu_ns"] / rows[0]["gpu_ns"] for row in rows}


def sums():
    print("\n## The sums against the minimal tracer's, and a graph's shares against an eager step's")
    kernels = [op for op in once(SPANS, "--start-up").report["operations"] if op["kind"] == "kernel"]
    print(f"gputime: {sum(op['count'] for op in kernels)} kernels, {sum(op['gpu_ns'] for op in kernels)} ns")
    print(re.search("tracer: .*", once(TRACER).text)[0])
    plain, replayed = shares(once(SPANS).report), shares(once(SPLIT, "--graph").report)
    for path in sorted(plain.keys() | replayed.keys()):
        print(f"{path:40}{plain.get(path, 0):7.1%} eager {replayed.get(path, 0):7.1%} as a graph")


def eager():
    runs = compare("Eager steps", {
        "off": (OFF,),
        "off, with spans": ({**OFF, **SPANS},),
        "events": ({},),
        "the minimal tracer": (TRACER,),
        "CUPTI": (CUPTI,),
        "CUPTI, 1 in 64": ({**CUPTI, "GPUTIME_SAMPLE": "64"},),
        "CUPTI, paused": (CUPTI, "--paused"),
        "CUPTI and spans": (SPANS,),
        "a budget, and spans": (BUDGET,),
    })
    ratio(runs, "CUPTI", "the minimal tracer", 1.15)
    for other in ("off, with spans", "off"):
        more, error = interval(run["a budget, and spans"].step(median) / run[other].step(median) - 1 for run in runs)
        print(f"A step between windows takes {more:+.2%} ± {error:.2%} against '{other}': {verdict(abs(more) <= error)}")


def graph():
    settings = {
        "off": OFF,
        "events": {},
        "a bare subscriber": {**TRACER, "TRACER_ONLY_SUBSCRIBES": "1"},
        "CUPTI, whole": CUPTI,
        "split": SPLIT,
        "split, 1 in 16": {**SPLIT, "GPUTIME_SAMPLE": "16"},
        **({"the newer CUPTI, whole": {**CUPTI, "GPUTIME_CUPTI": args.newer}} if args.newer else {}),
    }
    runs = compare("Steps as a graph", {name: (variables, "--graph") for name, variables in settings.items()})
    ratio(runs, "split, 1 in 16", "split", 0.5)
    ratio(runs, "split, 1 in 16", "a bare subscriber", 1)


def added_by_windows(process):
    """What the steps near a window took beyond the same steps of the nearest requests with none."""
    windows = re.findall(r"start_ns=(\d+) end_ns=(\d+) attach_ns=(\d+) detach_ns=(\d+)", process.text)
    near = [(int(start) - int(attach) - 10**7, int(end) + int(detach) + 5 * 10**7) for start, end, attach, detach in windows]
    is_near = lambda began, took: any(began < end and start < began + took for start, end in near)
    clear = [request for request in process.requests if not any(is_near(*step) for step in request)]
    added = 0
    for request in process.requests:
        nearest = sorted(clear, key=lambda other: abs(other[0][0] - request[0][0]))[:7]
        steps = [(place, took) for place, (began, took) in enumerate(request) if is_near(began, took)]
        added += sum(took - median(other[place][1] for other in nearest) for place, took in steps)
    return len(windows), added


def minute():
    print("\n## A minute under GPUTIME_BUDGET=1%, with spans")
    whole = once(SPANS, requests=12)
    for _ in range(args.minutes):
        process = Process(BUDGET, "--windows")
        process.read()
        end = time.monotonic() + 60
        while time.monotonic() < end:
            process.answer()
        report = process.finish().report
        (windows, added), wall = added_by_windows(process), report["wall_ns"]
        print(f"{windows} windows added {added / 1e6:.0f} ms, {added / (wall - added):.2%}; target 1%: {verdict(added <= (wall - added) / 100)}")
        print(f"The report says {report['overhead']['host_ns'] / wall:.2%} in all, and {report['windows']}")
        ours, theirs = shares(report), shares(whole.report)
        worst = max(abs(ours.get(path, 0) - theirs.get(path, 0)) for path in ours.keys() | theirs.keys())
        truth = whole.report["gpu_ns"] * len(process.requests) / len(whole.requests)
        error, (low, high) = report["gpu_ns"] / truth - 1, report["gpu_range_ns"]
        outcome = verdict(worst <= 0.02 and abs(error) <= 0.05 and low <= truth <= high and not report["lost"])
        print(f"Shares within {100 * worst:.2f} points, and the total {error:+.2%}, of full-time CUPTI's: {outcome}")
    print(process.text[process.text.index("gputime: "):])


# Four cores, away from the first, which takes the interrupts.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-4:])
for part in (sums, eager, graph, minute):
    if part.__name__ in args.parts or not args.parts:
        part()
