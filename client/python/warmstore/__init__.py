"""Stores checkpoints, and remaps them to new vocabularies."""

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
from ._info import Damage, Difference, TensorInfo, Version, VersionInfo, VocabularyInfo
from ._sliced import Sliced
from ._vocabulary import StoredVocabulary, Vocabulary, read_vocabulary
from ._warm_start import Remap, TensorReport, VocabularyReport, WarmStartReport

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
    "connect",
    "init",
    "open",
    "read_vocabulary",
]
