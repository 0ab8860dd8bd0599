"""The folder of a comparison, which no other comparison may write into unasked."""

import json
from contextlib import suppress
from pathlib import Path

from crest_plugin.comparison.plan import Plan, digest
from crest_plugin.comparison.report import FILES
from crest_plugin.files import atomic_path, refuse_existing

IDENTITY = "comparison.json"


def admit(folder: Path, plan: Plan, overwrite: bool) -> None:
    """Other sides, seeds and trials are welcome, since the runs of the earlier ones are kept."""
    recipe = digest([plan.recipe.model_dump(exclude_defaults=True), plan.options])
    identity, path, earlier = {**plan.identity, "recipe": recipe}, folder / IDENTITY, None
    with suppress(FileNotFoundError, ValueError):
        earlier = json.loads(path.read_text(encoding="utf-8"))
    if not overwrite and not isinstance(earlier, dict):
        refuse_existing([path, *(folder / name for name in FILES)])
    elif not overwrite and earlier != identity:
        changed = [key for key in identity if identity[key] != (earlier or {}).get(key)]
        raise FileExistsError(
            f"{folder} holds a comparison that differs in {', '.join(changed)}; choose another "
            "--out, or pass --overwrite"
        )
    if earlier != identity:  # or a restart would take the other's report for this one's
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(identity, indent=1), encoding="utf-8")
