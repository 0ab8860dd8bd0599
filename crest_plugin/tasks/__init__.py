"""What a network is for. Each task has a folder, and ``table.py`` lists them."""

from typing import TYPE_CHECKING

from crest_plugin.lazy import lazy_names

if TYPE_CHECKING:
    from crest_plugin.tasks.frames import Frames as Frames
    from crest_plugin.tasks.task import Task as Task
    from crest_plugin.training.objective import Objective as Objective
    from crest_plugin.training.objective import Scoring as Scoring

_MODULE_OF = {
    "Frames": "tasks.frames",
    "Objective": "training.objective",
    "Scoring": "training.objective",
    "Task": "tasks.task",
}
__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(globals(), _MODULE_OF)
