"""Spreading jobs over the devices at hand, and keeping each job's figures for a restart."""

import json
import multiprocessing
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.backend.reduction import dumps

from crest_plugin.comparison.plan import Plan, Run
from crest_plugin.datasets import table as datasets
from crest_plugin.errors import InputError
from crest_plugin.files import atomic_path
from crest_plugin.tasks.table import TASKS
from crest_plugin.training.hardware import Hardware

Figures = dict[str, Any]

_THREADS_A_PROCESS = 4  # beyond which one run gains less than another run beside it would
# As the commands do: glibc then reuses freed tensors' memory.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
_plans: list[Plan] = []  # a worker's own


class Job(NamedTuple):
    """``work`` for a run, whose figures go into the file ``name`` of the run's folder."""

    work: Callable[[Plan, Run], Figures]
    run: Run
    name: str

    def path(self, plan: Plan) -> Path:
        """Where its figures are kept."""
        return plan.folder_of(self.run) / f"{self.name}.json"

    def kept(self, plan: Plan) -> Figures | None:
        """Its figures, unless it has yet to be done or they were damaged."""
        with suppress(FileNotFoundError, ValueError):
            return json.loads(self.path(plan).read_text(encoding="utf-8"))
        return None


def usual_devices(accelerator: str) -> int:
    """Every GPU, or as many CPU processes as get several threads each."""
    if Hardware(accelerator).device.type == "cuda":
        return torch.cuda.device_count()
    return max(1, torch.get_num_threads() // _THREADS_A_PROCESS)


class Workers:
    """A process for each device. One device needs none, and its jobs run in this process."""

    def __init__(self, plan: Plan, devices: int) -> None:
        self.plan, self.devices = plan, devices
        self._processes: list[ProcessPoolExecutor] = []

    def finished(self, jobs: Sequence[Job]) -> Iterator[Job]:
        """Do the jobs, first ones first, and give each as it ends."""
        waiting = list(jobs)
        if self.devices == 1:
            for job in waiting:
                _do(job, self.plan)
                yield job
            return
        if waiting and not self._processes:
            shared = _pickled(self.plan)
            self._processes = [self._process(index, shared) for index in range(self.devices)]
        idle, running = list(self._processes), dict[Future[None], tuple[Job, Any]]()
        while waiting or running:
            while waiting and idle:
                job, process = waiting.pop(0), idle.pop()
                running[process.submit(_do, job)] = job, process
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, process = running.pop(future)
                if isinstance(error := future.exception(), BrokenProcessPool):
                    raise ChildProcessError(
                        f"the process of {job.run.side.label} has died, perhaps for lack of "
                        "memory; go on with fewer devices"
                    ) from error
                future.result()
                idle.append(process)
                yield job

    def close(self) -> None:
        """End the processes, and any job that they are in."""
        for process in self._processes:
            process.shutdown(kill_workers=True)

    def _process(self, index: int, shared: bytes) -> ProcessPoolExecutor:
        threads = str(max(1, torch.get_num_threads() // self.devices))
        environment = _KEEP_FREED_MEMORY | {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        if Hardware(self.plan.accelerator).device.type == "cuda":
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            environment["CUDA_VISIBLE_DEVICES"] = (
                visible.split(",")[index] if visible else str(index)
            )
        return ProcessPoolExecutor(
            1, initializer=_start, initargs=(shared, os.getpid()), env=environment
        )


def _pickled(plan: Plan) -> bytes:
    """loky, unlike multiprocessing, can send lambdas and what a notebook has defined."""
    try:
        return bytes(dumps((plan, dict(TASKS), dict(datasets.REGISTERED))))
    except Exception as error:  # an open file, say, may raise anything
        raise InputError(
            f"the data or the network cannot be sent to other processes ({error}); set devices=1"
        ) from error


def _end_with(parent: int) -> None:
    """A killed comparison's run would else go on, and hold its folder against a restart."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _start(shared: bytes, parent: int) -> None:
    if os.name == "posix":
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    sys.stdout = sys.stderr  # before users' modules are imported, whose prints would spoil JSON
    plan, tasks, registered = pickle.loads(shared)
    _plans.append(plan)
    TASKS.update(tasks)
    datasets.REGISTERED.update(registered)
    # A DataLoader's workers cannot be started in loky's way.
    multiprocessing.set_start_method("fork" if sys.platform == "linux" else "spawn", force=True)


def _do(job: Job, plan: Plan | None = None) -> None:
    plan = plan or _plans[0]
    with torch.random.fork_rng(devices=[]):
        figures = job.work(plan, job.run)
    with atomic_path(job.path(plan)) as draft:
        draft.write_text(json.dumps(figures), encoding="utf-8")
