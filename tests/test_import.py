import subprocess
import sys


def test_the_public_names_load_no_host_trainer_or_plotting_library():
    program = "import sys; from crest_plugin import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    modules = set(loaded.stdout.decode().split())
    assert "crest_plugin.energy.profile" in modules
    assert not modules & {"spikingjelly", "snntorch", "tonic", "lightning", "matplotlib", "numba"}
