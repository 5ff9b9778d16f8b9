"""Imports the toy model and moves its embedding to a new vocabulary."""

import tempfile
from pathlib import Path

import warmstore as ws

here = Path(__file__).parent

with tempfile.TemporaryDirectory() as store, ws.open(store) as client:
    ref = client.import_checkpoint(here / "toy.safetensors", "toy")
    remapping, kept = client.generate_vocab_remapping(
        here / "new_vocab.txt", here / "old_vocab.txt"
    )
    embedding = client.load_and_remap_matrix(
        ref, "embedding", remapping, initializer=ws.init.normal(seed=1)
    )
    print(f"kept {kept} of {len(embedding)} rows\n{embedding.round(2)}")
