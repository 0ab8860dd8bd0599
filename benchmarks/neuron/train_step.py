"""One training step of the same convolutional network with FSN, ReLU and LIF (T = 5)."""

from itertools import product

import torch

import crest_plugin as crest
from benchmarks.harness import bytes_kept, fastest, race, save

# Batch, side, widths. The second is the N-CARS recipe's.
CASES = [
    (16, 32, (16, 32, 32, 64)),
    (64, 64, (16, 32, 32, 64, 64, 128, 128)),
    (32, 128, (32, 32, 64, 64, 128)),
]


class Step:
    def __init__(
        self, network, shape, compiled=False, channels_last=True, bfloat16=False, device="cpu"
    ):
        layout = torch.channels_last if channels_last else torch.contiguous_format
        self.model = crest.create_model(**network).to(device, memory_format=layout)
        self.forward = torch.compile(self.model, dynamic=False) if compiled else self.model
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), fused=True, capturable=device == "cuda"
        )
        self.frames = torch.rand(shape, device=device).contiguous(memory_format=layout)
        self.labels = torch.randint(2, shape[:1], device=device)
        self.autocast = {"device_type": device, "dtype": torch.bfloat16, "enabled": bfloat16}

    def __call__(self):
        self.optimizer.zero_grad()
        with torch.autocast(**self.autocast):
            loss = self.loss(self.forward(self.frames))
        loss.backward()
        self.optimizer.step()

    def loss(self, output):
        return torch.nn.functional.cross_entropy(output, self.labels)

    def memory(self):
        return bytes_kept(self, self.model.parameters())


def measure(case, bfloat16):
    torch.compiler.reset()
    batch, side, widths = case

    def step(neuron, compiled=False, channels_last=True):
        network = {"name": "convnet", "neuron": neuron, "widths": widths}
        return Step(network, (batch, 3, side, side), compiled, channels_last, bfloat16)

    steps = {"fsn": step("fsn"), "relu": step("relu"), "compiled": step("fsn", compiled=True)}
    for compiled, channels_last in product((False, True), repeat=2):
        setting = ("compiled" if compiled else "eager") + " channels-last" * channels_last
        steps[f"lif, {setting}"] = step("lif", compiled, channels_last)
    times = race(steps, seconds=3)
    setting, lif_time = fastest(times, "lif")
    memory, eager_lif = steps["fsn"].memory(), "lif, eager channels-last"
    return {
        "Batch × side, convolutions": f"{batch} × {side}, {len(widths)}",
        "Type": "bfloat16" if bfloat16 else "float32",
        "FSN (ms)": times["fsn"] * 1e3,
        "FSN compiled (ms)": times["compiled"] * 1e3,
        "FSN ÷ ReLU": times["fsn"] / times["relu"],
        "Fastest LIF": setting,
        "LIF ÷ FSN": lif_time / times["fsn"],
        "Eager LIF ÷ FSN": times[eager_lif] / times["fsn"],
        "Memory, LIF ÷ FSN": steps[f"lif, {setting}"].memory() / memory,
        "Memory, eager LIF ÷ FSN": steps[eager_lif].memory() / memory,
    }


if __name__ == "__main__":
    rows = [measure(case, bfloat16=False) for case in CASES]
    # Where the CPU lacks bfloat16 arithmetic, one LIF step of a larger case takes minutes.
    native = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    rows += [measure(case, bfloat16=True) for case in (CASES if native else CASES[:1])]
    save("train_step", speed=rows)
