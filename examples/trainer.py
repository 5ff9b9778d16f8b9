"""Fits a line for ten more steps each time that it is run, from where the last run stopped."""

import itertools
from typing import Any

import numpy as np

import warmstore as ws

xs = np.linspace(-1, 1, 256, dtype=np.float32)
dataset = ws.Dataset.from_tensor_slices(xs).map(lambda x: (x, 3 * x + 1)).global_shuffle(1)
dataset = dataset.repeat().batch(16)

with ws.connect() as client:
    ref = client.latest("line")
    state: dict[str, Any] = client.load(ref) if ref else {"weights": np.zeros(2), "step": 0}
    batches = client.iterate(dataset, resume=(ref, "train") if ref else None)
    for x, y in itertools.islice(batches, 10):
        inputs = np.stack([x, np.ones_like(x)])
        state["weights"] -= inputs @ (state["weights"] @ inputs - y) / len(x)
        state["step"] += 1
    ref = client.save("line", state, state["step"], iterators={"train": batches})
    print(f"saved {ref}: y = {state['weights'][0]:.2f} x + {state['weights'][1]:.2f}")
