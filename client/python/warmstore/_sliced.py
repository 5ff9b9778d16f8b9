from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Sliced:
    """A tensor of `shape`, given as (offset, part) pairs.

    When saved, the parts must cover it exactly once. In `load(into=...)` each part is filled
    from its place, however the tensor was cut when it was saved.
    """

    shape: Sequence[int]
    parts: Sequence[tuple[Sequence[int], Any]]
