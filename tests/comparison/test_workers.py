"""Runs in processes of their own."""

import os
import threading

import pytest

from crest_plugin.comparison import workers
from tests.comparison.quick import STILL, compared
from tests.workflows.toys import refusal


def test_what_cannot_be_sent_is_refused():
    lock = threading.Lock()

    def transform(events):
        with lock:
            return STILL(events)

    assert "set devices=1" in refusal(compared, transform=transform, accelerator="cpu", devices=2)


def test_a_worker_prints_no_results_and_its_death_is_explained(capfd):
    parent = os.getpid()

    def transform(events):
        if os.getpid() != parent:
            print("last words", flush=True)
            os._exit(1)
        return STILL(events)

    with pytest.raises(ChildProcessError, match="fsn has died"):
        compared(transform=transform, neurons=["fsn"], accelerator="cpu", devices=2)
    output, errors = capfd.readouterr()
    assert ("last words" in output, "last words" in errors) == (False, True)


def test_a_worker_ends_once_its_parent_has(monkeypatch):
    parents, happened = iter([7, 7, 1]), []
    monkeypatch.setattr(os, "getppid", lambda: next(parents))
    monkeypatch.setattr(workers.time, "sleep", lambda _: happened.append("waited"))
    monkeypatch.setattr(os, "_exit", lambda _: happened.append("ended"))
    workers._end_with(7)
    assert happened == ["waited", "waited", "ended"]
