"""Timing side by side, and saving tables of results with the machine that gave them."""

import json
import os
import platform
import re
import statistics
import sys
import time
from importlib.metadata import version
from pathlib import Path

import torch
from cpuinfo import get_cpu_info

from crest_plugin.cli.process import keep_freed_memory as keep_freed_memory  # as the commands do

RESULTS = Path(__file__).parent / "results"


def race(contenders, seconds=0.6, rounds=3):
    """The median seconds a call of each function. They take turns, so drift hits all alike."""
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, function in contenders.items():
            function()  # compiles, and warms the caches after the previous contender
            deadline = time.perf_counter() + seconds / rounds
            while True:
                start = time.perf_counter()
                function()
                end = time.perf_counter()
                times[name].append(end - start)
                if end > deadline:
                    break
    return {name: statistics.median(taken) for name, taken in times.items()}


def fastest(times, prefix):
    """The setting that won among the contenders named ``prefix, setting``, and its time."""
    name = min((name for name in times if name.startswith(f"{prefix}, ")), key=times.get)
    return name.removeprefix(f"{prefix}, "), times[name]


def bytes_kept(function, parameters=()):
    """The bytes that autograd keeps for backward while ``function`` runs, weights apart."""
    kept = {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        function()
    weights = {parameter.untyped_storage().data_ptr() for parameter in parameters}
    return sum(size for address, size in kept.items() if address not in weights)


def peak_megabytes(function):
    """How far ``function`` raises the memory of this process, which should be fresh. Linux only."""

    def kilobytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = kilobytes("VmRSS")
    function()
    return (kilobytes("VmHWM") - before) / 1e3


def percent_spread(fractions):
    """Mean and range over seeds, in per cent."""
    mean, low, high = (100 * f(fractions) for f in (statistics.mean, min, max))
    return f"{mean:.1f}" + f" ({low:.1f}–{high:.1f})" * (len(fractions) > 1)


def real_data():
    if not os.environ.get("CREST_DATA"):
        sys.exit("this benchmark needs real recordings: set CREST_DATA to their folder")
    return Path(os.environ["CREST_DATA"])


def best_device():
    return "cuda" if torch.cuda.is_available() else "cpu"


def machine(gpu=False):
    """The CPU and its threads, or with ``gpu`` the GPU if there is one."""
    if gpu and torch.cuda.is_available():
        return torch.cuda.get_device_name()
    threads, vectors = torch.get_num_threads(), torch.backends.cpu.get_cpu_capability()
    return f"{get_cpu_info()['brand_raw']}, {threads} threads, {vectors}"


def save(name, command=None, where=None, series=None, **tables):
    """Write tables, each a list of rows, and a plot's ``series`` to ``results/name.json``.

    ``command`` is what follows ``python -m``, by default the module that is running.
    """
    libraries = ("torch", "numba", "spikingjelly", "snntorch", "tonic")
    result = {
        "command": f"python -m {command or sys.modules['__main__'].__spec__.name}",
        "machine": where or machine(),
        "versions": {"python": platform.python_version(), **{n: version(n) for n in libraries}},
        "tables": tables,
        **({"series": series} if series else {}),
    }
    text = json.dumps(result, indent=1, ensure_ascii=False)
    (RESULTS / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    print("\n\n".join(map(markdown, tables.values())))


def saved(name):
    """What ``save`` wrote."""
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def markdown(rows):
    """Rows as a Markdown table, with floats to three digits."""

    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")
        return f"{value:,}" if isinstance(value, int) else value

    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(cell, row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
