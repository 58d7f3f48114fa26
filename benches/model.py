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
from contextlib import suppress
from statistics import fmean, median, stdev

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("program", help="the binary `turns` of examples/candle")
parser.add_argument("tracer", help="tracer.cpp, built as in benches/run")
parser.add_argument("parts", nargs="*", help="any of sums, eager, events, tracer, margins, graph and minute; the default is all")
parser.add_argument("--generations", type=int, default=6)
parser.add_argument("--many", type=int, default=24, help="the generations of margins")
parser.add_argument("--most", type=int, default=100, help="the generations of tracer")
parser.add_argument("--pairs", type=int, default=50, help="the pairs of requests in each process of events")
parser.add_argument("--minutes", type=int, default=2)
parser.add_argument("--seconds", type=int, default=60, help="the length of each minute")
parser.add_argument("--newer", help="a later CUPTI, to trace graphs with too")
args = parser.parse_args()

# The turns of a process, the first of which pays for start-up. The steps of a turn, the first few of
# which wake the process up.
REQUESTS, STEPS, WAKING = 4, 50, 2
# The working threads share the first of these, and other threads have the rest.
CORES = sorted(os.sched_getaffinity(0))[4:8] or sorted(os.sched_getaffinity(0))
# Student's t for 95%, by the degrees of freedom.
T = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14]
OFF, CUPTI, SPANS = {"GPUTIME": "off"}, {"GPUTIME_ENGINE": "cupti"}, {"GPUTIME_SPANS": "candle_transformers"}
MEMORY = {**CUPTI, "GPUTIME_MEMORY": "on"}
SPLIT, BUDGET = {**SPANS, "GPUTIME_SPLIT_GRAPHS": "on"}, {**SPANS, "GPUTIME_BUDGET": "1%"}
TRACER = {**OFF, "CUDA_INJECTION64_PATH": args.tracer}


class Process:
    def __init__(self, variables, *flags):
        self.saved, self.log = tempfile.NamedTemporaryFile("r"), tempfile.TemporaryFile("w+")
        environment = {**os.environ, **variables, "GPUTIME_JSON": self.saved.name}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
        # Timing is off after the first request.
        self.is_paused = "--paused" in flags
        flags = [flag for flag in flags if flag != "--paused"]
        self.child = subprocess.Popen([args.program, *flags], env=environment, text=True, **pipes)
        self.requests = []

    def read(self):
        return self.child.stdout.readline() or exit(self.finish().text)

    def answer(self, is_timed=True):
        """Keeps when each step began and how long it took. The first step is the prompt."""
        is_off = not is_timed or self.is_paused and self.requests
        print("off" if is_off else "", file=self.child.stdin, flush=True)
        instants = [int(instant) for instant in self.read().split()]
        self.requests.append([(began, ended - began) for began, ended in zip(instants, instants[1:])])

    def pin(self):
        for thread in map(int, os.listdir(f"/proc/{self.child.pid}/task")):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, CORES[:1] if thread == self.child.pid else CORES[2:] or CORES)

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

    def steps(self):
        return [[took for _, took in request[1 + WAKING :]] for request in self.requests[1:]]

    def claims(self):
        """The share of its time that the report puts down to timing, and the most that it allows."""
        cost = (self.report or {}).get("overhead")
        if not cost or not cost["host_ns"] or "budget_ppm" in cost:
            return None
        paused = self.is_paused
        busy = sum(took for request in self.requests[paused:] for _, took in request)
        claim = cost["off_ns"][0] if paused else cost["host_ns"]
        return claim / busy, (claim + cost.get("replay_ns", 0)) / busy


def slowdown(run, name, other="off", typical=fmean):
    """The median over the rounds of how much longer one setting's steps took than another's."""
    return median(typical(ours) / typical(theirs) - 1 for ours, theirs in zip(run[name].steps(), run[other].steps()))


def once(variables, *flags, requests=1):
    process = Process(variables, *flags)
    process.read()
    for _ in range(requests):
        process.answer()
    return process.finish()


def generations(settings, count, together):
    """Processes that start `together` disturb the measurements that their reports' estimates come from."""
    for _ in range(count):
        processes = {}
        for name, setting in settings.items():
            processes[name] = Process(*setting, "--steps", str(STEPS))
            if not together:
                processes[name].read()
        for process in processes.values():
            if together:
                process.read()
            process.answer()
            process.pin()
        for _ in range(1, REQUESTS):
            for process in random.sample(list(processes.values()), len(processes)):
                process.answer()
        for process in processes.values():
            process.child.stdin.close()
        yield {name: process.finish() for name, process in processes.items()}


def interval(samples):
    samples = list(samples)
    return fmean(samples), T[min(len(samples) - 2, len(T) - 1)] * stdev(samples) / len(samples) ** 0.5


def verdict(holds, fails=True):
    return "met" if holds else "MISSED" if fails else "undecided"


def is_near(claim, share):
    return abs(claim - share) <= 0.01 or share / 1.5 <= claim <= share * 1.5


def compare(title, settings, count=args.generations, together=False):
    print(f"\n## {title}\n{'':26}{'tokens/s':>9}{'time added':>19}{'of its time':>13}{'report says':>13}")
    runs = list(generations(settings, count, together))
    for name in settings:
        added, error = interval(slowdown(run, name) for run in runs)
        speed, share = 1e9 / fmean(median(map(fmean, run[name].steps())) for run in runs), added / (1 + added)
        line = f"{name:26}{speed:9.1f}{added:+11.1%} ± {error:5.1%}{share:13.1%}"
        if runs[0][name].claims():
            claims = [run[name].claims() for run in runs]
            claim, most = map(fmean, zip(*claims))
            line += f"{claim:13.1%} ({min(claims)[0]:.1%} to {max(claims)[0]:.1%})"
            line += f", or up to {most:.1%}" * (most > 1.1 * claim)
            line += f": {verdict(all(is_near(claim, share) for claim, _ in claims))}"
        print(line)
    return runs


def ratio(runs, name, other, target=None, typical=fmean):
    """Of the times that two settings add."""
    added = [[slowdown(run, key, typical=typical) for key in (name, other)] for run in runs]
    divisor = fmean(theirs for _, theirs in added)
    value = fmean(ours for ours, _ in added) / divisor
    _, error = interval((ours - value * theirs) / divisor for ours, theirs in added)
    outcome = f"; target {target}: {verdict(value + error <= target, value - error > target)}" if target else ""
    print(f"{name} adds {value:.2f} ± {error:.2f} × what {other} does{' to a median step' * (typical is median)}{outcome}")


def shares(report):
    rows = [row for row in report["paths"] if row["path"][0].endswith("::decode") and row["gpu_ns"]]
    return {"/".join(id.rsplit("::")[-1] for id in row["path"]): row["gpu_ns"] / rows[0]["gpu_ns"] for row in rows}


def sums():
    print("\n## The sums against the minimal tracer's, and a graph's shares against an eager step's")
    kernels = [op for op in once(SPANS, "--start-up").report["operations"] if op["kind"] == "kernel"]
    print(f"gputime: {sum(op['count'] for op in kernels)} kernels, {sum(op['gpu_ns'] for op in kernels)} ns")
    print(re.search("tracer: .*", once(TRACER).text)[0])
    process = once(MEMORY, "--start-up")
    memory, pool = process.report["memory"][0], int(re.search(r"pool: (\d+)", process.text)[1])
    print(f"The pool's own high-water mark: {pool} bytes")
    opening = sum(row["peak_bytes"] for row in process.report["paths"] if row["path"][-1].endswith("::open_device"))
    for what, peak in {
        "The device's peak": memory["peak_bytes"],
        "Its part from pools": memory["pooled_peak_bytes"],
        f"The model's part, without the {opening} bytes of open_device": memory["peak_bytes"] - opening,
    }.items():
        print(f"{what}: {peak} bytes, {peak / pool - 1:+.3%}")
    plain, replayed = shares(once(SPANS).report), shares(once(SPLIT, "--graph").report)
    for path in sorted(plain.keys() | replayed.keys()):
        print(f"{path:40}{plain.get(path, 0):7.1%} eager {replayed.get(path, 0):7.1%} as a graph")


def eager():
    compare("Eager steps", {
        "off": (OFF,),
        "CUPTI": (CUPTI,),
        "CUPTI, 1 in 64": ({**CUPTI, "GPUTIME_SAMPLE": "64"},),
        "CUPTI, paused": (CUPTI, "--paused"),
        "CUPTI and spans": (SPANS,),
        "CUPTI and memory": (MEMORY,),
    })


def events():
    """Two processes differ by more than this cost. Events can be switched off, so each is its own baseline.

    They take turns, so that the collector has let go of its stream before a request with timing off.
    """
    print("\n## Eager steps under events, against the same process with timing off")
    times = {Process({}, "--steps", str(STEPS // 2)): {True: [], False: []} for _ in range(4)}
    for process in times:
        process.read()
        process.answer(is_timed=False)
        process.pin()
    for _ in range(args.pairs):
        for is_timed in random.sample([True, False], 2):
            for process, took in times.items():
                process.answer(is_timed)
                took[is_timed].append(sum(step for _, step in process.requests[-1]))
    claims = [process.finish().report["overhead"]["host_ns"] / sum(took[True]) for process, took in times.items()]
    # The host's speed jumps now and then, so this is the median, with the interval that its ranks give.
    parts = sorted(1 - untimed / timed for took in times.values() for timed, untimed in zip(took[True], took[False]))
    rank = max(0, int(len(parts) / 2 - len(parts) ** 0.5))
    share, low, high = median(parts), parts[rank], parts[-1 - rank]
    print(f"{share:.2%} of its time ({low:.2%} to {high:.2%})")
    print(f"The reports say {min(claims):.2%} to {max(claims):.2%}: {verdict(all(is_near(claim, share) for claim in claims))}")


def tracer():
    """This ratio is near its target, so it takes the most generations to decide."""
    settings = {"off": (OFF,), "the minimal tracer": (TRACER,), "CUPTI": (CUPTI,)}
    runs = compare("Eager steps, against the minimal tracer", settings, args.most, together=True)
    ratio(runs, "CUPTI", "the minimal tracer", 1.15)
    ratio(runs, "CUPTI", "the minimal tracer", typical=median)


def margins():
    """The differences that are no larger than that between two processes."""
    runs = compare("Eager steps, over many generations", {
        "off": (OFF,),
        "CUPTI": (CUPTI,),
        "CUPTI and memory": (MEMORY,),
        "off, with spans": ({**OFF, **SPANS},),
        # So small that only the first window falls in the run.
        "between windows": ({**BUDGET, "GPUTIME_BUDGET": "0.01%"},),
    }, args.many, together=True)
    ratio(runs, "CUPTI and memory", "CUPTI")
    more, error = interval(slowdown(run, "between windows", "off, with spans", median) for run in runs)
    print(f"A step between windows takes {more:+.2%} ± {error:.2%} against one that never attached: {verdict(abs(more) <= error)}")


def graph():
    settings = {
        "off": OFF,
        "events": {},
        "a bare subscriber": {**TRACER, "TRACER_ONLY_SUBSCRIBES": "1"},
        "CUPTI, whole": CUPTI,
        "split": SPLIT,
        "split, 1 in 16": {**SPLIT, "GPUTIME_SAMPLE": "16"},
    }
    for name in ("CUPTI, whole", "split", "split, 1 in 16") if args.newer else ():
        settings[f"newer: {name}"] = {**settings[name], "GPUTIME_CUPTI": args.newer}
    settings = {name: (variables, "--graph") for name, variables in settings.items()}
    settings["split, 1 in 16, late"] = (*settings["split, 1 in 16"], "--late")
    runs = compare("Steps as a graph", settings)
    ratio(runs, "split, 1 in 16", "split", 0.5)
    if args.newer:
        ratio(runs, "newer: split, 1 in 16", "newer: split", 0.5)


def added_by_windows(process, began, trace):
    """What the steps near a window took beyond the same steps of the nearest requests with none."""
    marks = [json.loads(line.strip(",\n]")) for line in trace if '"cat":"window"' in line]
    near = [
        (began + 1e3 * start["ts"] - start["args"]["attach_ns"] - 2e7, began + 1e3 * end["ts"] + start["args"]["detach_ns"] + 5e7)
        for start, end in zip(marks[::2], marks[1::2])
    ]
    is_by_window = lambda began, took: any(began < end and start < began + took for start, end in near)
    clear = [request for request in process.requests if not any(is_by_window(*step) for step in request)]
    added = 0
    for request in process.requests:
        nearest = sorted(clear, key=lambda other: abs(other[0][0] - request[0][0]))[:7]
        steps = [(place, took) for place, (began, took) in enumerate(request) if is_by_window(began, took)]
        added += sum(took - median(other[place][1] for other in nearest) for place, took in steps)
    return len(near), added


def minute():
    print("\n## A minute under GPUTIME_BUDGET=1%, with spans")
    os.sched_setaffinity(0, CORES)
    whole = once(SPANS, requests=8)
    for _ in range(args.minutes):
        trace = tempfile.NamedTemporaryFile("r")
        process = Process({**BUDGET, "GPUTIME_TRACE": trace.name})
        began = int(process.read())
        end = time.monotonic() + args.seconds
        while time.monotonic() < end:
            process.answer()
        report = process.finish().report
        (windows, added), wall = added_by_windows(process, began, open(trace.name)), report["wall_ns"]
        print(f"{windows} windows added {added / 1e6:.0f} ms, {added / (wall - added):.2%}; target 1%: {verdict(added <= (wall - added) / 100)}")
        print(f"The report says {report['overhead']['host_ns'] / wall:.2%} in all, and {report['windows']}")
        ours, theirs = shares(report), shares(whole.report)
        worst = max(abs(ours.get(path, 0) - theirs.get(path, 0)) for path in ours.keys() | theirs.keys())
        truth = whole.report["gpu_ns"] * len(process.requests) / len(whole.requests)
        error, (low, high) = report["gpu_ns"] / truth - 1, report["gpu_range_ns"]
        outcome = verdict(worst <= 0.02 and abs(error) <= 0.05 and low <= truth <= high and not report["lost"])
        print(f"Shares within {100 * worst:.2f} points, and the total {error:+.2%}, of full-time CUPTI's: {outcome}")
    print(process.text[process.text.index("gputime: "):])


for part in (sums, eager, events, tracer, margins, graph, minute):
    if part.__name__ in args.parts or not args.parts:
        part()
