"""TensorFlow's two remapping ops."""

import math

import numpy as np

from . import _calls, _dtypes, _frameworks, _native
from ._dtypes import Array
from ._errors import InvalidArgumentError
from ._proto import warmstore_remap_pb2 as remap_pb2
from ._proto import warmstore_vocabulary_pb2 as vocabulary_pb2
from ._vocabulary import VocabularyLike, add_vocabularies, described

_ON_DUPLICATE = {
    "error": vocabulary_pb2.ON_DUPLICATE_ERROR,
    "first": vocabulary_pb2.ON_DUPLICATE_FIRST,
    "last": vocabulary_pb2.ON_DUPLICATE_LAST,
}


def duplicate_rule(name: str) -> vocabulary_pb2.OnDuplicate:
    if name not in _ON_DUPLICATE:
        raise InvalidArgumentError(f"on_duplicate is {name!r}, not {', '.join(_ON_DUPLICATE)}")
    return _ON_DUPLICATE[name]


def remap_vocabulary(
    connection: _native.Connection,
    new_vocab: VocabularyLike,
    old_vocab: VocabularyLike,
    options: remap_pb2.GenerateVocabRemappingRequest,
) -> tuple[Array, int]:
    vocabularies = {
        options.OLD_VOCAB_FIELD_NUMBER: described(old_vocab),
        options.NEW_VOCAB_FIELD_NUMBER: described(new_vocab),
    }
    if any(given.leading_rows or given.oov_buckets for given in vocabularies.values()):
        raise InvalidArgumentError(
            "a remapping is of tokens alone; leading_rows and oov_buckets are for warm_start"
        )
    request = _calls.request_of(options)
    add_vocabularies(request, vocabularies)
    kind = remap_pb2.GenerateVocabRemappingResponse
    reply = _native.Reply()
    reply.divert(kind.REMAPPING_FIELD_NUMBER)
    response = _calls.call(connection, "RemapService/GenerateVocabRemapping", request, kind, reply)
    return reply.take_buffers()[0].view(np.int64), response.num_present


def remap_matrix(
    connection: _native.Connection,
    options: remap_pb2.LoadAndRemapMatrixRequest,
    rows: Array,
    columns: Array,
    initializing_values: object,
) -> Array:
    shown = _calls.show(connection, options.ref, [options.old_tensor_name])
    options.ref, options.version_id = _calls.ref_of(shown.version), shown.version.id
    old = shown.tensors[0]
    row_shape = (len(columns),) if len(columns) else tuple(old.shape[1:])

    values = None
    if initializing_values is not None and _dtypes.BITS[old.dtype]:
        values = _cast(_frameworks.as_numpy(initializing_values), _dtypes.NUMPY[old.dtype])
        options.num_withheld_values = values.nbytes * 8 // _dtypes.BITS[old.dtype]

    request = _calls.request_of(options)
    request.add_array([options.ROW_REMAPPING_FIELD_NUMBER], rows)
    request.add_array([options.COL_REMAPPING_FIELD_NUMBER], columns)
    matrix = _dtypes.allocate(old.dtype, (len(rows), *row_shape))
    reply = _native.Reply()
    reply.add_targets([matrix])
    connection.call("RemapService/LoadAndRemapMatrix", request, reply)
    assert matrix is not None, "the server refuses strings"
    if values is not None:
        _native.fill_missing_cells(matrix, old.dtype, math.prod(row_shape), rows, columns, values)
    return matrix


def _cast(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """Floats may round, but nothing else may change."""
    if values.dtype == dtype:
        return values
    if values.dtype.kind not in "OSUT" and (values.dtype.kind != "c" or dtype.kind == "c"):
        with np.errstate(invalid="ignore", over="ignore"):
            cast = values.astype(dtype)
        is_exact = dtype.name.startswith(("int", "uint", "bool"))
        if np.array_equal(*((cast, values) if is_exact else map(np.isfinite, (cast, values)))):
            return cast
    raise InvalidArgumentError(f"initializing_values holds values that {dtype} cannot")
