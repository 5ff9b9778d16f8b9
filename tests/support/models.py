"""Public models, downloaded by name."""

import math
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

_OPTIONAL = [
    "generation_config.json",
    "merges.txt",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
]


def download(model, weights=True):
    for file in _OPTIONAL:
        try:
            hf_hub_download(model, file)
        except EntryNotFoundError:
            continue
    for file in ["model.safetensors"] * weights + ["tokenizer.json", "config.json"]:
        path = hf_hub_download(model, file)
    return Path(path).parent


# Written for this purpose, with common and rare words, names, numbers and code.
FIXED_TEXT = """\
The harbour town had grown quickly after the railway arrived in 1887, and by the turn of the \
century its warehouses stretched for nearly two miles along the estuary. Merchants imported \
timber, phosphates and machinery, while the fishing fleet, increasingly powered by steam, \
landed herring that was salted and shipped to the Baltic. Historians still disagree about the \
causes of its decline.

Photosynthesis converts light into chemical energy. In the chloroplasts, water molecules are \
split and carbon dioxide is reduced to glucose; the oxygen that we breathe is merely a \
by-product. Researchers hope that artificial catalysts will eventually imitate the process \
efficiently.

"I don't suppose you remembered the umbrella," she said, glancing at the darkening sky. He \
hadn't, of course, but he pretended to search his rucksack anyway, rather enjoying her \
exasperation.

To configure the database connection, initialize the client with a hostname and a timeout. The \
function returns an iterator, and throws an exception if authentication fails.
"""


def loss_on_fixed_text(folder):
    """A causal model's loss in bits for each byte, which compares across tokenizers."""
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(FIXED_TEXT, add_special_tokens=False, return_tensors="pt").input_ids
    nats = model(ids, labels=ids).loss.item() * (ids.numel() - 1)
    return nats / math.log(2) / len(FIXED_TEXT.encode())
