"""Stores checkpoints, and remaps them to new vocabularies."""

import importlib
from types import ModuleType

from . import _native, init
from ._client import Client, connect, open
from ._errors import (
    AbortedError,
    AlreadyExistsError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
    UnknownError,
)
from ._info import Damage, Difference, Retention, TensorInfo, Version, VersionInfo, VocabularyInfo
from ._sliced import Sliced
from ._vocabulary import StoredVocabulary, Vocabulary, read_vocabulary
from ._warm_start import Remap, TensorReport, VocabularyReport, WarmStartReport
from ._writer import Writer

__version__ = _native.VERSION

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "Client",
    "Damage",
    "DataLossError",
    "DeadlineExceededError",
    "Difference",
    "Error",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "Remap",
    "ResourceExhaustedError",
    "Retention",
    "Sliced",
    "StoredVocabulary",
    "TensorInfo",
    "TensorReport",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "Version",
    "VersionInfo",
    "Vocabulary",
    "VocabularyInfo",
    "VocabularyReport",
    "WarmStartReport",
    "Writer",
    "connect",
    "init",
    "open",
    "read_vocabulary",
]


def __getattr__(name: str) -> ModuleType:
    """`ws.torch` and `ws.keras` import their frameworks, and so wait until they are used."""
    if name in ("torch", "keras"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
