import builtins
import contextlib
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple, Self

from . import (
    _calls,
    _foreign_files,
    _frameworks,
    _native,
    _program,
    _remapping,
    _saving,
    _warm_start,
)
from ._background import BackgroundSaves
from ._catalog import Catalog
from ._collector import Collector
from ._data.client import Datasets
from ._data.iterator import Position
from ._dtypes import Array
from ._errors import (
    InvalidArgumentError,
    UnimplementedError,
    raises_errors,
)
from ._loading import Loading
from ._proto import warmstore_bundle_pb2 as bundle_pb2
from ._proto import warmstore_remap_pb2 as remap_pb2
from ._proto import warmstore_tensor_pb2 as tensor_pb2
from ._proto import warmstore_warm_start_pb2 as warm_start_pb2
from ._reading import Reading, read_one, split_index
from ._saving import SaveStream, as_step
from ._vocabulary import VocabularyLike
from ._writer import Writer
from .init import Initializer

StrPath = str | os.PathLike[str]


@raises_errors
def connect(
    address: str | Sequence[str] | None = None,
    *,
    token: str | None = None,
    timeout: float | None = None,
    tls_ca: StrPath | None = None,
    tls_cert: StrPath | None = None,
    tls_key: StrPath | None = None,
) -> "Client":
    """A client of the server at HOST:PORT or unix:PATH. It connects at its first call.

    Give the replicas of a bucket as a list, or with commas between.
    The address defaults to WARMSTORE_SERVER, or else 127.0.0.1:7070, and the token to
    WARMSTORE_TOKEN, or else this user's token file. `timeout` bounds each call, in seconds.
    `tls_ca` is a PEM file of whom to trust, and turns TLS on. The other two are for a server that
    asks for a client's certificate.
    """
    tls = [str(Path(file).absolute()) if file else "" for file in (tls_ca, tls_cert, tls_key)]
    if address is not None and not isinstance(address, str):
        address = ",".join(address) or ","
    return Client(_native.Connection.connect(address or "", token or "", timeout, *tls), timeout)


@raises_errors
def open(
    store: StrPath, *, data_root: StrPath | None = None, timeout: float | None = None
) -> "Client":
    """A client of the store in a folder, which is made if it is missing.

    Joins the server that has the store open, or starts a private one that ends with its users.
    Datasets can only read files under `data_root`.
    """
    return Client(
        _native.Connection.open(store, _program.PROGRAM, timeout, data_root or ""), timeout
    )


class Client(Catalog, Datasets):
    """Made by `connect` or `open`. Thread-safe.

    A ref is "NAME@STEP", or "NAME" for the bundle's highest step.
    """

    def __init__(self, connection: _native.Connection, timeout: float | None) -> None:
        Catalog.__init__(self, connection)
        Datasets.__init__(self, connection, timeout)
        self._background = BackgroundSaves()

    def close(self) -> None:
        """Waits for any `save_async`, and raises its failure unless that has been seen."""
        try:
            self._background.settle()
        finally:
            self._close_iterators()
            self._background.release_memory()
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @raises_errors
    def save(
        self,
        name: str,
        state: object,
        step: int | None = None,
        *,
        vocabularies: Mapping[str, VocabularyLike] | None = None,
        metadata: Mapping[str, object] | None = None,
        files: Mapping[str, bytes | str] | None = None,
        base: str | None = None,
        row_updates: Mapping[str, tuple[object, object]] | None = None,
        iterators: Mapping[str, Position] | None = None,
    ) -> str:
        """Saves tensors and plain values, in nested dicts, lists and tuples, as a new version.

        Returns its ref once it is durable. Without a step it takes the highest plus one.
        `files` holds contents by name, such as "config.json", which an export writes out.
        The version inherits from the ref `base` all that is not given, but for metadata and
        iterators. `row_updates` then changes some rows of its tensors, each given as (ids, rows).
        The positions of `iterators` are committed with it, for `iterate(resume=(ref, name))`.
        """
        self._background.settle()
        options = _SaveOptions(step, vocabularies, metadata, files, base, row_updates, iterators)
        return self._prepare_save(name, state, options)()

    @raises_errors
    def save_async(
        self, name: str, state: object, step: int | None = None, **options: Any
    ) -> Future[str]:
        """`save`, but returns as soon as the state is copied, and may be changed again.

        Waits first for the last such save. A failure that nobody takes from the future is raised
        by this client's next save or `close`, or else ends the process with status 1 at its exit.
        """
        settings = _SaveOptions(step, **options)
        return self._background.start(lambda to: self._prepare_save(name, state, settings, to.copy))

    @raises_errors
    def writer(
        self,
        name: str,
        step: int,
        rank: int,
        world_size: int,
        attempt: str,
        *,
        timeout: float | None = None,
        base: str | None = None,
        vocabularies: Mapping[str, VocabularyLike] | None = None,
        metadata: Mapping[str, object] | None = None,
        files: Mapping[str, bytes | str] | None = None,
    ) -> Writer:
        """Joins a save that `world_size` ranks make together. `attempt` names their launch.

        It fails on all of them if one dies or raises, or if one waits while none has sent anything
        for `timeout` seconds: by default the client's, or else 600. The rest is as in `save`.
        """
        self._background.settle()
        first = _saving.first_message(self._connection, name, step, base, metadata)
        first.writer.attempt, first.writer.timeout_seconds = attempt, timeout or self._timeout or 0
        first.writer.rank, first.writer.world_size = rank, world_size
        # It joins first, so that a mistake in the rest fails the other ranks at once.
        with contextlib.ExitStack() as unless_sent:
            writer = unless_sent.enter_context(Writer(self._connection, first))
            extras = SaveStream()
            extras.add_files(files or {})
            extras.add_vocabularies(vocabularies or {})
            writer.send(extras)
            unless_sent.pop_all()
        return writer

    @raises_errors
    def collector(
        self,
        name: str,
        step: int | None = None,
        *,
        num_rows: int | None = None,
        timeout: float | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> Collector:
        """Gathers batches of outputs into a version, which `load` gives back concatenated.

        `num_rows` is their total, if it is known. It fails if the server takes nothing for
        `timeout` seconds: by default the client's, or else 600.
        """
        writer = self.writer(
            name,
            self._next_step(name) if step is None else step,
            0,
            1,
            os.urandom(16).hex(),
            metadata=metadata,
        )
        return Collector(writer, num_rows, timeout or self._timeout or 600)

    def _next_step(self, name: str) -> int:
        latest = self.latest(name)
        return int(latest.rpartition("@")[2]) + 1 if latest else 0

    def rewind(self, ref: str) -> builtins.list[str]:
        self._background.settle()  # Or a later step could appear afterwards.
        return super().rewind(ref)

    @raises_errors
    def load(
        self,
        ref: str,
        names: Sequence[str] | None = None,
        *,
        into: Any = None,
        framework: str = "numpy",
    ) -> Any:
        """The structure that was saved, or with `names` a dict of those tensors.

        `framework` is "numpy", "torch", "jax" or "tensorflow". With `into`, fills the tensors of
        that structure in place, replaces what is immutable, and returns it.
        """
        if isinstance(names, str) or (names is not None and into is not None):
            raise InvalidArgumentError("give a list of `names`, or `into`, or neither")
        loading = Loading(self._connection, ref, framework)
        if into is not None:
            return loading.into(into)
        return loading.everything() if names is None else loading.named(names)

    @raises_errors
    def read(self, ref: str, name: str, index: Any = ...) -> Array:
        """A tensor, or the part that integers and slices select, as in `np.s_[10:20, :4]`."""
        shown = _calls.show(self._connection, ref, [name])
        box, rest = split_index(index, name, shown.tensors[0].shape)
        part: Array = read_one(self._connection, shown.version, shown.tensors[0], box)[rest]
        return part

    @raises_errors
    def gather(self, ref: str, name: str, rows: object) -> Array:
        """Rows of a tensor, in any order and with repeats."""
        shown = _calls.show(self._connection, ref, [name])
        reading = Reading(self._connection, shown.version)
        return reading.gather(shown.tensors[0], _frameworks.as_ids(rows, "rows"))

    @raises_errors
    def vocabulary(self, ref: str, name: str = "tokens") -> builtins.list[bytes] | Array:
        """A stored vocabulary: a list of bytes, or an array of int64 ids."""
        tokens = self._read_whole(ref, name, tensor_pb2.KIND_VOCABULARY)
        return builtins.list(tokens) if tokens.dtype.hasobject else tokens

    @raises_errors
    def file(self, ref: str, name: str) -> bytes:
        """An attached file, such as "config.json"."""
        return self._read_whole(ref, name, tensor_pb2.KIND_FILE).tobytes()

    @raises_errors
    def import_checkpoint(
        self, path: StrPath, name: str, step: int | None = None, *, vocab: StrPath | None = None
    ) -> str:
        """Saves a checkpoint's files as a new version, and returns its ref.

        Takes TensorFlow and safetensors checkpoints, PyTorch files, DCP folders and Keras
        weights. A folder's config and tokenizer are stored too, unless `vocab` names another.
        """
        options = {"step": as_step(step), "vocab": vocab and os.fspath(vocab)}
        try:
            return str(self._run("import", [path, name], options)["ref"])
        except UnimplementedError:
            with _foreign_files.opened(Path(path)) as state:
                if state is None:
                    raise
                tokens, files = _native.read_model_assets(path, os.fspath(vocab or ""))
                vocabularies: Any = {"tokens": tokens} if tokens else {}
                return self.save(name, state, step, vocabularies=vocabularies, files=files)

    @raises_errors
    def export_checkpoint(
        self,
        ref: str,
        path: StrPath,
        format: str = "safetensors",
        *,
        select: str | None = None,
        assets_from: str | None = None,
        dtype: str | None = None,
        max_shard_size: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Writes a version as "safetensors" or as a "tf" checkpoint, whole or not at all.

        `select` keeps the tensors with that prefix, and removes it. `assets_from` is a ref to take
        the config and tokenizer files from. `dtype`, such as "bf16", casts floats.
        """
        if format not in ("safetensors", "tf"):
            raise InvalidArgumentError(f"format is {format!r}, not safetensors or tf")
        options = {
            "format": format,
            "select": select or None,
            "assets-from": assets_from or None,
            "dtype": dtype or None,
            "max-shard-size": max_shard_size and operator.index(max_shard_size),
            "overwrite": bool(overwrite),
        }
        self._run("export", [ref, path], options)

    @raises_errors
    def warm_start(
        self,
        source: str,
        name: str,
        new_vocab: VocabularyLike | None = None,
        old_vocab: VocabularyLike | None = None,
        tensors: str | Sequence[_warm_start.TensorChoice] | None = None,
        init: str | Initializer = "auto",
        *,
        vocabularies: Mapping[str, _warm_start.Remap] | None = None,
        rename: Mapping[str, str] | None = None,
        step: int | None = None,
        seed: int = 0,
        dry_run: bool = False,
        max_rows_in_memory: int = -1,
        **remap_options: Any,
    ) -> _warm_start.WarmStartReport:
        """Saves `source`, moved to a new vocabulary, as a version of the bundle `name`.

        Every tensor that the vocabulary indexes moves, with its optimizer state, and the others
        are shared. Takes the arguments of one `ws.Remap`, or several by name in `vocabularies`.
        `rename` maps old names to new ones, each with at most one "*".
        """
        remaps = dict(vocabularies or {})
        if new_vocab is not None:
            remaps[""] = _warm_start.Remap(new_vocab, old_vocab, tensors, init, **remap_options)
        elif old_vocab is not None or tensors is not None or init != "auto" or remap_options:
            raise InvalidArgumentError("without new_vocab, a vocabulary's options go in its Remap")
        if not all(isinstance(remap, _warm_start.Remap) for remap in remaps.values()):
            raise InvalidArgumentError("each value of `vocabularies` must be a ws.Remap")
        options = warm_start_pb2.WarmStartRequest(
            source_ref=source,
            name=name,
            step=as_step(step),
            seed=operator.index(seed) % 2**64,
            dry_run=dry_run,
            max_rows_in_memory=max_rows_in_memory,
        )
        for old_name, new_name in (rename or {}).items():
            options.renames.add(old_name=old_name, new_name=new_name)
        return _warm_start.warm_start(self._connection, options, remaps)

    @raises_errors
    def generate_vocab_remapping(
        self,
        new_vocab: VocabularyLike,
        old_vocab: VocabularyLike,
        new_vocab_offset: int = 0,
        num_new_vocab: int | None = None,
        old_vocab_size: int = -1,
        *,
        on_duplicate: str = "error",
    ) -> tuple[Array, int]:
        """Each new token's old id or -1, and how many are not -1.

        `on_duplicate` is "error", "first" or "last", for a token that the old vocabulary repeats.
        """
        options = remap_pb2.GenerateVocabRemappingRequest(
            new_vocab_offset=new_vocab_offset,
            num_new_vocab=num_new_vocab,
            old_vocab_size=old_vocab_size,
            on_duplicate=_remapping.duplicate_rule(on_duplicate),
        )
        return _remapping.remap_vocabulary(self._connection, new_vocab, old_vocab, options)

    @raises_errors
    def load_and_remap_matrix(
        self,
        ref: str,
        old_tensor_name: str,
        row_remapping: object,
        col_remapping: object = None,
        initializing_values: object = None,
        initializer: Initializer | None = None,
        max_rows_in_memory: int = -1,
        *,
        num_rows: int | None = None,
        num_cols: int | None = None,
        allow_repeats: bool = False,
        new_row_offset: int = 0,
    ) -> Array:
        """`out[i][j] = old[row_remapping[i]][col_remapping[j]]`, where a negative id is missing.

        Missing cells take `initializing_values` in row-major order, or come from `initializer`.
        If the result is a part of a larger table, `new_row_offset` is its first row there.
        """
        options = remap_pb2.LoadAndRemapMatrixRequest(
            ref=ref,
            old_tensor_name=old_tensor_name,
            initializer=initializer,
            max_rows_in_memory=max_rows_in_memory,
            num_rows=num_rows,
            num_cols=num_cols,
            allow_repeats=allow_repeats,
            new_row_offset=new_row_offset,
        )
        rows = _frameworks.as_ids(row_remapping, "row_remapping")
        columns = _frameworks.as_ids(
            () if col_remapping is None else col_remapping, "col_remapping"
        )
        return _remapping.remap_matrix(
            self._connection, options, rows, columns, initializing_values
        )

    def _prepare_save(
        self, name: str, state: object, options: "_SaveOptions", copy: Any = builtins.list
    ) -> Callable[[], str]:
        first = _saving.first_message(
            self._connection, name, options.step, options.base, options.metadata
        )
        stream = SaveStream(first, copy)
        stream.add_state(state)
        stream.add_row_updates(options.row_updates or {})
        stream.add_files(options.files or {})
        stream.add_iterators(options.iterators or {})
        stream.add_vocabularies(options.vocabularies or {})
        request, kind = stream.commit(), bundle_pb2.SaveResponse
        return lambda: _calls.ref_of(
            _calls.call(self._connection, "BundleService/Save", request, kind).version
        )

    def _read_whole(self, ref: str, name: str, kind: tensor_pb2.TensorKind) -> Array:
        shown = _calls.show(self._connection, ref, [name], kind)
        return read_one(self._connection, shown.version, shown.tensors[0])

    def _run(self, command: str, arguments: Sequence[StrPath], options: dict[str, Any]) -> Any:
        return _program.run(
            self._connection, command, arguments, options | {"timeout": self._timeout}
        )


class _SaveOptions(NamedTuple):
    step: int | None
    vocabularies: Mapping[str, VocabularyLike] | None = None
    metadata: Mapping[str, object] | None = None
    files: Mapping[str, bytes | str] | None = None
    base: str | None = None
    row_updates: Mapping[str, tuple[object, object]] | None = None
    iterators: Mapping[str, Position] | None = None
