"""Each private part of torch still does what the package takes it to do."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.overrides import BaseTorchFunctionMode
from torch.utils.checkpoint import checkpoint

from crest_plugin import torch_internals as internals

aten = torch.ops.aten


class Recorder(internals.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return func(*args, **(kwargs or {}))


def test_no_other_file_reads_a_private_name_of_torch_or_a_host():
    private = re.compile(
        r"\b(torch|spikingjelly|snntorch)(\.\w+)*\._[a-zA-Z]"
        r"|from (torch|spikingjelly|snntorch)[\w.]* import (.*, )?_[a-zA-Z]"
        r"|[.\"]_(modules|parameters|buffers|version|forward_hooks|memories|step_mode)\b"
    )
    package = Path(internals.__file__).parent
    readers = {
        path.name for path in package.rglob("*.py") if private.search(path.read_text("utf-8"))
    }
    assert readers == {"torch_internals.py", "spikingjelly_internals.py", "snntorch_internals.py"}


def test_trees():
    tree = {"a": [1, (2.0, 3)]}
    assert internals.tree_leaves(tree) == [1, 2.0, 3]
    assert internals.tree_map_only(int, str, tree) == {"a": ["1", (2.0, "3")]}


def test_dispatch_modes():
    recorder, x = Recorder(), torch.ones(2)
    internals.push_dispatch_mode(recorder)
    try:
        assert internals.current_dispatch_mode() is recorder
        assert not internals.is_plain_memory(x)
        x.neg()
        with internals.without_dispatch_mode():
            x.exp()
    finally:
        internals.pop_dispatch_mode()
    x.sin()
    assert recorder.seen == [aten.neg.default]


def test_torch_functions_can_be_switched_off():
    class Subclass(torch.Tensor):
        pass

    x = torch.ones(2).as_subclass(Subclass)
    assert type(x + 1) is Subclass
    with BaseTorchFunctionMode():
        with internals.DisableTorchFunctionSubclass():
            assert (type(x + 1), internals.is_function_mode_on()) == (torch.Tensor, True)
        with internals.DisableTorchFunction():
            assert (type(x + 1), internals.is_function_mode_on()) == (torch.Tensor, False)


def test_memory_is_plain_unless_it_is_transformed_or_traced():
    x, answers = torch.ones(2, 2), []

    def ask(tensor):
        answers.append(internals.is_plain_memory(tensor))
        return tensor + 1

    ask(x)
    torch.vmap(ask)(x)
    torch.jit.trace(ask, x, check_trace=False)
    assert answers == [True, False, False]
    assert not internals.is_plain_memory(x.to_sparse())


def test_writes_through_a_view_are_counted():
    x = torch.ones(2)
    before, view = internals.write_count(x), x[:1]
    assert (internals.is_view(x), internals.is_view(view)) == (False, True)
    view.zero_()
    assert internals.write_count(x) > before


@pytest.mark.parametrize(
    ("is_reentrant", "first_run"), [(True, (False, True, False)), (False, (True, False, False))]
)
def test_both_runs_of_a_checkpoint_are_noticed(is_reentrant, first_run):
    questions = (
        internals.is_saving_watched,
        internals.is_in_autograd_function,
        internals.is_in_backward_pass,
    )
    runs = []

    def layer(x):
        runs.append(tuple(question() for question in questions))
        return x.sin()

    x = torch.ones(1, requires_grad=True)
    with torch.no_grad():
        layer(x)
    checkpoint(layer, x, use_reentrant=is_reentrant).backward()
    assert runs[:2] == [(False, False, False), first_run]
    assert runs[2][2]


def test_composite_operators_are_taken_apart():
    assert not internals.is_composite(aten.mm.default)
    assert internals.is_composite(aten.linear.default)
    with Recorder() as recorder:
        result = internals.run_composite(aten.linear.default, torch.ones(1, 3), torch.ones(2, 3))
    assert aten.mm.default in recorder.seen
    assert result.tolist() == [[3, 3]]


def test_the_compiler_is_loaded_by_compiling():
    program = (
        "import torch; from crest_plugin.torch_internals import is_compiler_loaded as loaded; "
        "print(loaded()); torch.compile(abs, backend='eager'); print(loaded())"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert printed.stdout.split() == [b"False", b"True"]


def test_modules():
    norm = nn.BatchNorm1d(2)
    norm.register_buffer("state", torch.zeros(1), persistent=False)
    norm.add_module("child", nn.ReLU())
    assert isinstance(norm, internals.BatchNorm)
    assert not isinstance(nn.InstanceNorm1d(2), internals.BatchNorm)
    assert internals.unsaved_buffers(norm) == {"state"}
    assert not internals.has_forward_hooks(norm)
    with norm.register_forward_hook(print):
        assert internals.has_forward_hooks(norm)

    twin = nn.Module()
    vars(twin).update({name: vars(norm)[name] for name in internals.MODULE_REGISTRIES})
    assert list(twin.state_dict()) == list(norm.state_dict())
    assert twin.child is norm.child


def test_paddings():
    assert internals.paddings(nn.Conv2d(1, 1, 3, padding=(1, 2))) == ([1, 2], [1, 2])
    assert internals.paddings(nn.Conv2d(1, 1, (2, 5), padding="same")) == ([0, 2], [1, 2])


def test_an_assertion_on_the_device():
    internals.assert_on_device(torch.tensor(True), "unseen")
    with pytest.raises(RuntimeError, match="the cause"):
        internals.assert_on_device(torch.tensor(False), "the cause")


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's list of the CPU's features")
def test_the_cpu_and_its_threads():
    from crest_plugin.kernels import openmp

    assert internals.has_amx() == ("amx_tile" in Path("/proc/cpuinfo").read_text())
    assert torch.backends.openmp.is_available() == openmp.AVAILABLE
