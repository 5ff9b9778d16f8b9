"""Public models, downloaded by name."""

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
