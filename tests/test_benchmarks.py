"""The benchmarks use the package as its users do, and nothing of the tests."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

import crest_plugin as crest

FOLDER = Path(__file__).parents[1] / "benchmarks"
SCRIPTS = sorted(path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.py"))
PUBLIC_MODULES = ("datasets", "export", "metrics", "neurobench", "snntorch", "spikingjelly")
EXCEPTIONS = {
    # Steps are timed with the allocator's setting that the commands make.
    "harness.py": {"keep_freed_memory"},
    # One sparse convolution and its search for neighbours are timed beside spconv's.
    "segmentation/speed.py": {"Sites", "SubmanifoldConv", "Voxels", "neighbourhood_sums"},
}


def dotted_names(source):
    """All that the source imports, and all that it reads from ``crest``."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "crest":
            yield f"crest_plugin.{node.attr}"


def is_allowed(dotted):
    match dotted.split("."):
        case ["crest_plugin", name]:
            return name in (*crest.__all__, *PUBLIC_MODULES, "__version__")
        case ["crest_plugin", module, name] if module in PUBLIC_MODULES:
            return name in getattr(import_module(f"crest_plugin.{module}"), "__all__", [name])
        case ["crest_plugin", _, *_] | ["tests", *_]:
            return False
    return True


def forbidden_names(source):
    return {name.split(".")[-1] for name in dotted_names(source) if not is_allowed(name)}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_benchmark_uses_public_names_alone(script):
    source = (FOLDER / script).read_text(encoding="utf-8")
    assert forbidden_names(source) == EXCEPTIONS.get(script, set())


def test_each_way_to_an_inner_name_is_noticed():
    source = """
import crest_plugin as crest, crest_plugin.nn.fused
from crest_plugin.datasets import NCARS, splits
from tests.recordings import noise
crest.fit, crest.workflows.fit
"""
    assert forbidden_names(source) == {"fused", "splits", "noise", "workflows"}
