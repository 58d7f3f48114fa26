"""The made-up reports that .ci/page.py opens."""

MS, MIB = 1_000_000, 1 << 20

HOSTILE = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    "\"'><img src=injected onerror=alert(2)>",
    "</title></style><iframe src=injected></iframe>",
    "__proto__",
    "constructor",
    "a\u2028b\u202ec\x00d\x1b[31m",
    "&lt;b&gt; ${alert(3)} " + "long" * 200,
]


def distribution(ns):
    """200 samples round `ns`, with a tail."""
    buckets = [[ns * percent // 100, count] for percent, count in [(98, 40), (100, 120), (104, 32), (150, 8)]]
    low, middle, high, tail = (ns for ns, _ in buckets)
    ends = dict(min_ns=low, p50_ns=middle, p95_ns=high, p99_ns=tail, max_ns=tail)
    return dict(count=200, mean_ns=ns, stddev_ns=ns // 10, buckets=buckets, **ends)


def row(path, gpu_ns, **more):
    host_ns, each = more.get("host_ns", 2 * gpu_ns), gpu_ns // 200
    parts = dict(launching_ns=40, allocating_ns=15, copying_ns=5, waiting_ns=10, own_ns=30)
    return dict(
        id=path[-1], name=path[-1], path=path, calls=201, captured=0, lost=0, quality="measured",
        gpu_ns=gpu_ns, gpu_self_ns=gpu_ns, busy_ns=gpu_ns, total_ns=host_ns, latency_ns=host_ns,
        host_ns=host_ns, wait_ns=host_ns // 10, host_self_ns=host_ns // 2, launches=603,
        host_parts={name: host_ns * percent // 100 for name, percent in parts.items()},
        queue_ns=gpu_ns // 8, run_ns=gpu_ns // 2,
        allocated_bytes=gpu_ns * 9, live_bytes=gpu_ns, peak_bytes=gpu_ns * 3,
        first=dict(total_ns=9 * each, host_ns=9 * each, gpu_ns=each),
        latency=distribution(2 * each), gpu_per_call=distribution(each),
    ) | more


def operation(owner, name, **more):
    ns = owner["gpu_self_ns"]
    shapes = [dict(grid=grid, block="128x1x1", count=100, gpu_ns=ns // 2) for grid in ["8x1x1", "4x2x1"]]
    return dict(
        function=owner["id"], path=owner["path"], name=name, kind="kernel", count=200, gpu_ns=ns,
        doubt_ns=min(ns, owner.get("doubt_ns", 0)), quality=owner["quality"], calibrated=False,
        shapes=shapes, duration=distribution(ns // 200),
    ) | more


def report(paths, operations, group="prefill", device="Made-up GPU", **more):
    gpu_ns = sum(each["gpu_ns"] for each in paths if len(each["path"]) == 1)
    pathless = lambda rows, **more: [each | dict(path=[]) | more for each in rows]
    card = dict(index=0, name=device, gpu_ns=gpu_ns, busy_ns=gpu_ns, peak_bandwidth=10**12)
    return dict(
        version=1, engine="cupti", lost=0, pending=0, sample=1, wall_ns=3 * gpu_ns, gpu_ns=gpu_ns,
        devices=[card | dict(computing_ns=gpu_ns * 9 // 10, copying_ns=gpu_ns // 10, launch_gaps_ns=3 * gpu_ns // 2)],
        paths=paths, functions=pathless(paths), groups=pathless(paths[:2], group=group),
        path_operations=operations, operations=pathless(operations),
        group_operations=pathless(operations[:2], group=group),
        memory=[dict(device=0, allocated_bytes=9 * gpu_ns, live_bytes=gpu_ns, peak_bytes=3 * gpu_ns)],
        idle=[dict(function=each["id"], idle_ns=each["gpu_ns"]) for each in paths],
    ) | more


def small(attn_ms=50, mlp_ms=30, last="load"):
    """`worker` runs on several threads, so its host time exceeds its caller's."""
    paths = [
        row(["step"], (attn_ms + mlp_ms + 20) * MS, gpu_self_ns=8 * MS),
        row(["step", "attn"], attn_ms * MS, gpu_self_ns=(attn_ms - 10) * MS),
        row(["step", "attn", "rope"], 10 * MS),
        row(["step", "mlp"], mlp_ms * MS, bytes=900 * MIB, flops=10**12),
        row(["step", "worker"], 12 * MS, host_ns=400 * MS),
        row([last], 20 * MS),
    ]
    copy = dict(kind="h2d", bytes=64 * MIB, pageable_ns=20 * MS, shapes=[])
    return report(paths, [
        operation(paths[1], "softmax", underfilled_ns=40 * MS),
        operation(paths[3], "gemm"),
        operation(paths[5], "upload", **copy),
        operation(paths[4], "move", kind="d2d", bytes=900 * MIB, shapes=[]),
    ])


def marked(sample):
    paths = [
        row(["sure"], 70 * MS, bytes=900 * MIB, flops=10**12),
        row(["doubtful"], 50 * MS, quality="bound", doubt_ns=20 * MS, bytes=700 * MIB),
        row(["lossy"], 30 * MS, quality="partial", lost=3, missed_allocations=2),
        row(["later"], 11 * MS, quality="from-the-future"),
    ]
    paths[0]["host_parts"]["lacks_pools"] = True
    for each in paths if sample > 1 else []:
        each["gpu_range_ns"] = [each["gpu_ns"] - MS, each["gpu_ns"] + MS]
    operations = [operation(each, each["id"] + "_op", kind="d2d", bytes=MIB) for each in paths]
    found = report(paths, operations, doubt_ns=40 * MS, lost=3, sample=sample, skipped=9)
    found["memory"][0]["missed"] = {"graph": 2}
    return found


def hostile(scale=1):
    everything = " ".join(HOSTILE)
    paths = [row([HOSTILE[0]], 900 * MS * scale)]
    paths += [row([HOSTILE[0], name], 100 * MS * scale) for name in HOSTILE[1:]]
    shape = lambda name: [dict(grid=name, block=name, count=1, gpu_ns=MS)]
    operations = [operation(each, each["id"], shapes=shape(each["id"]), gpu_ns=90 * MS) for each in paths]
    operations[0] |= dict(shapes=[], grid=everything, block=everything, kind=everything)
    return report(
        paths, operations, group=everything, device=everything + str(scale), engine=everything,
        unmatched_group_by=everything, unmatched_spans=everything, losses={everything: 1},
        untimed_threads=[dict(name=everything, gpu_ns=900 * MS)],
    )


def large():
    """4,096 rows, of which all but one are too narrow to draw."""
    callees = [row(["all", f"layer_{index}"], MS + 100 * index) for index in range(4095)]
    paths = [row(["all"], sum(each["gpu_ns"] for each in callees), gpu_self_ns=MS), *callees]
    return report(paths, [operation(each, f"kernel_{index}") for index, each in enumerate(paths)])
