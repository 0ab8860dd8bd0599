"""The table of tasks."""

from typing import Any

from crest_plugin.checks import one_of
from crest_plugin.errors import InputError
from crest_plugin.tasks.classification.task import Classification
from crest_plugin.tasks.detection.task import Detection
from crest_plugin.tasks.segmentation.task import Segmentation
from crest_plugin.tasks.task import Task

TASKS: dict[str, Task] = {}


def register_task(kind: type[Task]) -> type[Task]:
    """Add a subclass of ``crest_plugin.tasks.Task`` to the table. It can be a decorator.

    Example:
        >>> @crest.register_task
        ... class Regression(Task):
        ...     name = "regression"
    """
    if kind.name in TASKS and type(TASKS[kind.name]).__module__ != kind.__module__:
        raise InputError(f"there is a task called {kind.name!r} already; choose another name")
    TASKS[kind.name] = kind()
    return kind


def task_named(name: str) -> Task:
    """The task in the table."""
    one_of("the task (register_task adds others)", name, TASKS)
    return TASKS[name]


def task_for(events: Any, label: Any) -> Task:
    """The task whose label this is. Of several, the one registered last."""
    for task in reversed(TASKS.values()):
        if task.recognises(events, label):
            return task
    raise InputError(
        f"a label of type {type(label).__name__} suits no task: it must be a class's number or "
        "name, boxes with the fields x, y, w and h, or an array with one number for each event"
    )


register_task(Classification)
register_task(Detection)
register_task(Segmentation)
