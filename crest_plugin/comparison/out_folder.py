"""The folder of a comparison, which no other comparison may write into unasked."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from crest_plugin.comparison.plan import Plan, digest
from crest_plugin.comparison.report import FILES
from crest_plugin.files import atomic_path, refuse_existing
from crest_plugin.training.hardware import Hardware

IDENTITY = "comparison.json"

_RUNS = "*-" + "[0-9a-f]" * len(digest(None))


def admit(folder: Path, plan: Plan, overwrite: bool) -> None:
    """Other sides, seeds and trials are welcome, since the runs of the earlier ones are kept."""
    recipe = digest([plan.recipe.model_dump(exclude_defaults=True), plan.options])
    identity, path = {**plan.identity, "recipe": recipe}, folder / IDENTITY
    details_path = plan.folder / f"details-{digest(plan.identity)}.json"
    earlier, earlier_details = _read(path), _read(details_path) or plan.details
    changed = [key for key in identity if identity[key] != earlier.get(key)]
    edited = [key for key in plan.details if plan.details[key] != earlier_details.get(key)]
    if not (overwrite or earlier):
        refuse_existing([path, *(folder / name for name in FILES)])
        changed = []
    if not overwrite and (changed or edited):
        raise FileExistsError(
            f"{folder} holds a comparison that differs in {', '.join(changed or edited)}; choose "
            "another --out, or pass --overwrite"
        )
    if changed or edited:  # or a restart would take the other's report for this one's
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
    if edited:  # the old runs have the names that the new ones will get
        for run in plan.folder.glob(_RUNS):
            shutil.rmtree(run)
    _write(path, identity)
    _write(details_path, plan.details)
    _forget_other_devices(plan)


def _forget_other_devices(plan: Plan) -> None:
    """An unfinished comparison that has moved, say to a GPU, measures speed and memory anew."""
    device, path = Hardware(plan.accelerator).device, plan.folder / "device.json"
    here = {"name": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"}
    if (_read(path) or here) != here and not any(plan.folder.glob(f"{_RUNS}/*test-*.json")):
        for name in ("rehearsal", "*inference"):
            for kept in plan.folder.glob(f"{_RUNS}/{name}.json"):
                kept.unlink()
    _write(path, here)


def _read(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    with suppress(FileNotFoundError, ValueError):
        found = json.loads(path.read_text(encoding="utf-8"))
        return found if isinstance(found, dict) else {}
    return {}


def _write(path: Path, content: dict[str, str]) -> None:
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=1), encoding="utf-8")
