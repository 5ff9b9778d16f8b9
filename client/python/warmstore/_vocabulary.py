"""The ways to give a vocabulary."""

import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from . import _frameworks, _native
from ._dtypes import Array
from ._errors import InvalidArgumentError, raises_errors
from ._proto import warmstore_vocabulary_pb2 as vocabulary_pb2


@dataclass(frozen=True)
class StoredVocabulary:
    """A vocabulary that was saved with a version. `name` may be left out if it is the only one."""

    ref: str
    name: str = ""


Tokens: TypeAlias = (
    str | os.PathLike[str] | Sequence[str | bytes] | Sequence[int] | Array | StoredVocabulary
)


@dataclass(frozen=True)
class Vocabulary:
    """Tokens, with what else there is to say about them.

    Its tables have `leading_rows` before the first token's row, and `oov_buckets` after the
    last. Where neither is given, a warm start takes them as they were.
    `format` names a file's format, or is "decimal" for text that spells integer ids.
    When it is saved, `indexes` can record the (tensor, axis) pairs that it indexes.
    """

    tokens: Tokens
    leading_rows: int | None = None
    oov_buckets: int | None = None
    format: str = "auto"
    indexes: Sequence[tuple[str, int]] = ()


VocabularyLike: TypeAlias = Tokens | Vocabulary


@raises_errors
def read_vocabulary(path: str | os.PathLike[str], format: str | None = None) -> list[bytes] | Array:
    """A file's tokens in id order: a list of bytes, or an array of int64 ids."""
    return _native.read_tokens([(path, format or "auto")], False)[0].to_python()


def described(vocabulary: VocabularyLike) -> Vocabulary:
    return vocabulary if isinstance(vocabulary, Vocabulary) else Vocabulary(vocabulary)


def add_vocabularies(
    request: _native.Request, by_field: Mapping[int, Vocabulary], for_model: bool = False
) -> None:
    """Sends each one's tokens as its field. `for_model` adds a tokenizer's files."""
    files = {
        field: (vocabulary.tokens, vocabulary.format)
        for field, vocabulary in by_field.items()
        if isinstance(vocabulary.tokens, str | os.PathLike)
    }
    read = dict(zip(files, _native.read_tokens([*files.values()], for_model), strict=True))
    for field, vocabulary in by_field.items():
        source = vocabulary.tokens
        if isinstance(source, StoredVocabulary):
            message = vocabulary_pb2.Vocabulary(decimal=vocabulary.format == "decimal")
            message.stored.ref, message.stored.name = source.ref, source.name
            request.add_array([field], message.SerializeToString())
        elif field in read:
            request.add_vocabulary([field], read[field])
        else:
            request.add_vocabulary([field], _tokens_in_memory(source, vocabulary.format))


def _tokens_in_memory(source: Any, format: str) -> _native.Tokens:
    if format not in ("auto", "decimal"):
        raise InvalidArgumentError(f"the format {format!r} is for files; these tokens are not one")
    if isinstance(source, _native.Tokens):
        return source
    if _frameworks.owner_of(source) is not None:
        array = _frameworks.as_numpy(source)
        if array.ndim != 1 or (array.dtype.kind not in "iuOSUT" and array.size > 0):
            raise InvalidArgumentError(
                f"a vocabulary is a vector of strings or integers, not {array.dtype} {array.shape}"
            )
        if array.dtype.kind in "iu":
            return _native.Tokens.of_ids(array.astype(np.int64, copy=False))
        source = array.tolist()
    if isinstance(source, bytes | Mapping | set | frozenset):
        raise InvalidArgumentError(
            f"a vocabulary is a path, or tokens in id order, not {type(source).__name__}"
        )
    items = source if isinstance(source, list | tuple) else list(source)
    if items and isinstance(items[0], numbers.Integral):
        return _native.Tokens.of_ids(_ids_of(items))
    tokens = _native.Tokens.of_text(items)
    return tokens.as_decimal_ids() if format == "decimal" else tokens


def _ids_of(items: Sequence[Any]) -> Array:
    array = np.array(items)
    if array.dtype.kind in "iu":
        return array.astype(np.int64, copy=False)
    # NumPy makes floats of a mix of small ids and those from 2**63 up.
    for index, item in enumerate(items):
        if not isinstance(item, numbers.Integral) or not -(2**63) <= int(item) < 2**64:
            raise InvalidArgumentError(f"token {index}, {item!r}, is not a 64-bit id like token 0")
    return np.array([int(item) % 2**64 for item in items], np.uint64).view(np.int64)
