import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import crest_plugin

PACKAGE = Path(crest_plugin.__file__).parent
PROGRAM = """
import importlib, pathlib, torch, crest_plugin
for path in pathlib.Path("crest_plugin").rglob("*.py"):
    if "from numba" in path.read_text(encoding="utf-8"):
        importlib.import_module(".".join(path.with_suffix("").parts))
print(crest_plugin.__file__, crest_plugin.FSN()(torch.ones(1)).item(), sep="\\n")
"""


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    copy = tmp_path / "crest_plugin"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__", "*.safetensors"))
    # A file in a folder's place stops root too, which permissions do not.
    for blocked in [tmp_path / "home", *{f.parent / "__pycache__" for f in copy.rglob("*.py")}]:
        blocked.touch()
    home = str(tmp_path / "home")
    environment = {**os.environ, "HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, text=True
    )
    assert printed.splitlines() == [str(copy / "__init__.py"), "0.9375"]


def test_no_kernel_insists_on_a_cache():
    sources = {path.name: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
    insisting = [name for name, text in sources.items() if re.search(r"\bcache=True", text)]
    assert insisting == ["compiling.py"]
