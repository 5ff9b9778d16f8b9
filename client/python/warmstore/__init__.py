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
from ._info import Damage, TensorInfo, Version, VersionInfo, VocabularyInfo
from ._sliced import Sliced
from ._vocabulary import StoredVocabulary, Vocabulary, read_vocabulary

__version__ = _native.VERSION

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "Client",
    "Damage",
    "DataLossError",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "Sliced",
    "StoredVocabulary",
    "TensorInfo",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "Version",
    "VersionInfo",
    "Vocabulary",
    "VocabularyInfo",
    "connect",
    "init",
    "open",
    "read_vocabulary",
]
