"""What a fresh process pays, once the kernels have been compiled on this machine."""

import statistics
import subprocess
import sys

from benchmarks.harness import save

STATEMENTS = {
    "`import crest_plugin`": "import crest_plugin",
    "Importing every public name": "from crest_plugin import *",
    "The first call of `FSN`, which loads Numba": "from crest_plugin import FSN; "
    "FSN()(torch.zeros(9))",
}
PROGRAM = "import time, torch; start = time.perf_counter(); {}; print(time.perf_counter() - start)"


def seconds(statement):
    command = [sys.executable, "-c", PROGRAM.format(statement)]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(5))


if __name__ == "__main__":
    rows = [{"After `import torch`": k, "ms": seconds(s) * 1e3} for k, s in STATEMENTS.items()]
    save("startup", speed=rows)
