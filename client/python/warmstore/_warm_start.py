"""Moving a whole version to new vocabularies."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from . import _calls, _native
from . import init as initializers
from ._errors import InvalidArgumentError
from ._proto import warmstore_warm_start_pb2 as warm_start_pb2
from ._remapping import duplicate_rule
from ._vocabulary import Vocabulary, VocabularyLike, add_vocabularies, described

TensorChoice = str | tuple[str, int]

_RULES = {
    "auto": warm_start_pb2.ROW_RULE_AUTO,
    "subword_mean": warm_start_pb2.ROW_RULE_SUBWORD_MEAN,
    "mean": warm_start_pb2.ROW_RULE_MEAN,
    "matched_normal": warm_start_pb2.ROW_RULE_MATCHED_NORMAL,
}
_INITIALIZERS = {
    "zeros": initializers.zeros(),
    "normal": initializers.normal(),
    "truncated_normal": initializers.truncated_normal(),
    "uniform": initializers.uniform(),
}


@dataclass(frozen=True)
class Remap:
    """The change of one vocabulary.

    old_vocab: by default the one stored with the source.
    tensors: names or shell patterns, each with an optional axis: "head:1" or ("head", 1). By
        default those that the source remembers, or else those that are certain.
    init: "auto", "subword_mean", "mean", "matched_normal", "zeros", "normal",
        "truncated_normal", "uniform", or one of `ws.init`.
    exclude: names or patterns of tensors that the vocabulary does not index.
    min_kept: the least fraction of the old tokens to keep. By default a quarter between two
        tokenizers, and else a half.
    old_rows, rows, pad_to_multiple: the old and the new tables' height, padding included.
    special: tokens by role, such as {"eos": "</s>"}. A list may give the old and the new one.
    """

    new_vocab: VocabularyLike
    old_vocab: VocabularyLike | None = None
    tensors: str | Sequence[TensorChoice] | None = None
    init: str | initializers.Initializer = "auto"
    _: KW_ONLY
    exclude: str | Sequence[str] = ()
    min_kept: float | None = None
    old_rows: int | None = None
    rows: int | None = None
    pad_to_multiple: int = 0
    special: Mapping[str, str | bytes | Sequence[str | bytes]] | None = None
    on_duplicate: str = "error"


@dataclass(frozen=True)
class VocabularyReport:
    """Counts of tokens, and a few of each kind."""

    old_size: int
    new_size: int
    kept: int
    new: int
    dropped: int
    kept_tokens: list[bytes]
    new_tokens: list[bytes]
    dropped_tokens: list[bytes]


@dataclass(frozen=True)
class TensorReport:
    """Counts of rows, along one axis of one tensor."""

    name: str
    vocabulary: str
    axis: int
    role: str
    old_shape: tuple[int, ...]
    new_shape: tuple[int, ...]
    kept: int
    new: int
    dropped: int
    padding: int
    initializer: str


@dataclass(frozen=True)
class WarmStartReport:
    """`ref` is the new version's, or None after a dry run."""

    ref: str | None
    source: str
    vocabularies: dict[str, VocabularyReport]
    tensors: list[TensorReport]
    changed_settings: list[str]
    notes: list[str]

    def __str__(self) -> str:
        lines = [f"{self.source} -> {self.ref or '(dry run)'}"]
        lines += [
            f"{t.name!r} ({t.role}): {t.old_shape} -> {t.new_shape}, {t.kept} kept, "
            f"{t.dropped} dropped, {t.new} new from {t.initializer}"
            for t in self.tensors
        ]
        return "\n".join(lines + self.changed_settings + [f"note: {note}" for note in self.notes])


def warm_start(
    connection: _native.Connection,
    options: warm_start_pb2.WarmStartRequest,
    remaps: Mapping[str, Remap],
) -> WarmStartReport:
    # Pinned, so that a retry cannot start from the version that the first try made.
    source = _calls.show(connection, options.source_ref, version_only=True).version
    options.source_ref, options.source_id = _calls.ref_of(source), source.id
    options.version_id = os.urandom(16)

    request = _calls.request_of(options)
    for name, remap in remaps.items():
        start = warm_start_pb2.WarmStartRequest(remap=_to_message(name, remap))
        request.add_message(start.SerializeToString())
        vocabularies = {options.NEW_VOCAB_FIELD_NUMBER: described(remap.new_vocab)}
        if remap.old_vocab is not None:
            vocabularies[options.OLD_VOCAB_FIELD_NUMBER] = described(remap.old_vocab)
        add_vocabularies(request, vocabularies, for_model=True)
    kind = warm_start_pb2.WarmStartResponse
    return _report_from(_calls.call(connection, "RemapService/WarmStart", request, kind))


def _to_message(name: str, remap: Remap) -> warm_start_pb2.Remap:
    if remap.tensors is not None and not remap.tensors:
        raise InvalidArgumentError("`tensors` is empty; leave it out to have them found")
    tensors = [remap.tensors] if isinstance(remap.tensors, str) else remap.tensors or ()
    message = warm_start_pb2.Remap(
        name=name,
        tensors=map(_pattern, tensors),
        exclude=[remap.exclude] if isinstance(remap.exclude, str) else remap.exclude,
        old_layout=_layout(remap.old_vocab, remap.old_rows),
        new_layout=_layout(remap.new_vocab, remap.rows),
        pad_to_multiple=remap.pad_to_multiple,
        min_kept=remap.min_kept,
        on_duplicate=duplicate_rule(remap.on_duplicate),
    )
    for role, tokens in (remap.special or {}).items():
        for token in [tokens] if isinstance(tokens, str | bytes) else tokens:
            message.special.add(
                role=role, token=token.encode() if isinstance(token, str) else token
            )
    if isinstance(remap.init, initializers.Initializer):
        message.initializer.CopyFrom(remap.init)
    elif (init := str(remap.init).replace("-", "_")) in _RULES:
        message.rule = _RULES[init]
    elif init in _INITIALIZERS:
        message.initializer.CopyFrom(_INITIALIZERS[init])
    else:
        names = ", ".join([*_RULES, *_INITIALIZERS])
        raise InvalidArgumentError(f"init is {remap.init!r}, not one of {names}, or of ws.init")
    return message


def _pattern(choice: TensorChoice) -> warm_start_pb2.TensorPattern:
    if not isinstance(choice, str | tuple | list):
        raise InvalidArgumentError(f"`tensors` is a list of names and (name, axis), not {choice!r}")
    if not isinstance(choice, str):
        return warm_start_pb2.TensorPattern(pattern=choice[0], axis=choice[1])
    if with_axis := re.fullmatch(r"(.*):(-?[0-9]+)", choice):
        return _pattern((with_axis[1], int(with_axis[2])))
    return warm_start_pb2.TensorPattern(pattern=choice)


def _layout(vocabulary: VocabularyLike | None, rows: int | None) -> warm_start_pb2.TableLayout:
    layout = warm_start_pb2.TableLayout(rows=rows)
    if isinstance(vocabulary, Vocabulary) and (
        vocabulary.leading_rows is not None or vocabulary.oov_buckets is not None
    ):
        layout.leading_rows = vocabulary.leading_rows or 0
        layout.oov_buckets = vocabulary.oov_buckets or 0
    return layout


def _report_from(response: warm_start_pb2.WarmStartResponse) -> WarmStartReport:
    return WarmStartReport(
        ref=_calls.ref_of(response.version) if response.HasField("version") else None,
        source=_calls.ref_of(response.source),
        vocabularies={
            entry.name: VocabularyReport(
                entry.old_size,
                entry.new_size,
                entry.num_kept,
                entry.new_size - entry.num_kept,
                entry.num_dropped,
                list(entry.kept_tokens),
                list(entry.new_tokens),
                list(entry.dropped_tokens),
            )
            for entry in response.vocabularies
        },
        tensors=[
            TensorReport(
                entry.name,
                entry.vocabulary,
                entry.axis,
                entry.role,
                tuple(entry.old_shape),
                tuple(entry.new_shape),
                entry.num_kept,
                entry.num_new,
                entry.num_dropped,
                entry.num_padding,
                entry.initializer,
            )
            for entry in response.tensors
        ],
        changed_settings=list(response.changed_settings),
        notes=list(response.notes),
    )
