"""A whole model, from files to files."""

import subprocess
import sys

import numpy as np
from safetensors import safe_open

from support.server import PROGRAM, ROOT

from .harness import Peer, mebibytes, row, run_for_peak

BY_HAND = """
import os, sys, torch
from transformers import AutoModelForCausalLM, AutoTokenizer
source, tokenizer, out = sys.argv[1:]
model = AutoModelForCausalLM.from_pretrained(source)
old_ids = AutoTokenizer.from_pretrained(source).get_vocab()
new = AutoTokenizer.from_pretrained(tokenizer)
old = model.get_input_embeddings().weight.detach().clone()
model.resize_token_embeddings(len(new), mean_resizing=False)
pairs = torch.tensor([(i, old_ids[t]) for t, i in new.get_vocab().items() if t in old_ids])
table = model.get_input_embeddings().weight.data
table[:] = old.mean(0)
table[pairs[:, 0]] = old[pairs[:, 1]]
model.save_pretrained(out)
new.save_pretrained(out)
for path in [out, *(os.path.join(out, name) for name in os.listdir(out))]:
    os.fsync(os.open(path, os.O_RDONLY))
"""


def embedding_in(folder):
    with safe_open(folder / "model.safetensors", "np") as file:
        (name,) = (name for name in file.keys() if name.endswith("wte.weight"))  # noqa: SIM118
        return file.get_tensor(name)


@row
def convert(bench):
    from support.models import download

    gpt2, roberta = download("openai-community/gpt2"), download("FacebookAI/roberta-base", False)
    out, peaks = bench.folder / "out", {}
    the = embedding_in(gpt2)[262]

    def contender(name, *command):
        return lambda: peaks.update({name: run_for_peak(*command)})

    def check(_):
        assert np.array_equal(embedding_in(out)[5], the)

    workload = "Convert GPT-2 to RoBERTa's tokenizer, whole processes, synced"
    ours = contender("ours", PROGRAM, "convert", gpt2, out, "--new-vocab", roberta)
    theirs = contender("theirs", sys.executable, "-c", BY_HAND, gpt2, roberta, out)
    bench.compare(
        workload, ours, [Peer("Transformers", theirs, 5)], check, lambda: bench.forget("", out)
    )
    workload = "Its peak memory, server included"
    bench.report(workload, peaks["ours"], "Transformers", peaks["theirs"], 5, mebibytes)


@row
def initial_rows(bench):
    """Not a speed: how good each kind of new row is."""
    from support.models import download, loss_on_fixed_text

    gpt2 = download("openai-community/gpt2")
    tokenizer = ROOT.parent / "shared" / "data" / "json" / "phi3_mini_tokenizer.json"
    if not tokenizer.exists():
        return
    bench.note("On its own tokenizer", f"{loss_on_fixed_text(gpt2):.3f}")
    for init in ("subword_mean", "mean", "matched_normal", "normal"):
        out = bench.folder / init
        command = [PROGRAM, "convert", gpt2, out, "--new-vocab", tokenizer, "--init", init]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        bench.note(f"With new rows from {init}", f"{loss_on_fixed_text(out):.3f}")
