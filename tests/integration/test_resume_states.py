"""A state's bytes: those that are refused, and those that must always restore."""

import collections
import dataclasses
import itertools
import os
import random

import numpy as np
import pytest

import warmstore as ws
from support.elements import values_of
from support.resumable import OPERATORS, file_source
from support.states import State

D = ws.Dataset


def state_after(client, dataset, count):
    with client.iterate(dataset) as iterator:
        assert len(list(itertools.islice(iterator, count))) == count
        return iterator.state()


def pipeline(stop=20, factor=2, size=4, seed=1):
    return D.range(stop).map(lambda x: x * factor).shuffle(size, seed)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (pipeline(stop=21), r"stage 1 \(range\) differs"),
        (pipeline(factor=3), r"stage 2 \(map\) differs"),
        (pipeline(size=5), r"stage 3 \(shuffle\) differs"),
        (pipeline(seed=2), r"stage 3 \(shuffle\) differs"),
        (pipeline(seed=None), r"stage 3 \(shuffle\) differs"),
        (pipeline().batch(2), r"4 stages in place of 3, and stage 4 \(batch\) is the first"),
        (D.range(20), "1 stages in place of 3"),
    ],
)
def test_another_pipeline_is_refused_by_its_stage(client, other, message):
    with pytest.raises(ws.InvalidArgumentError, match=message):
        client.iterate(other, state_after(client, pipeline(), 3))


def test_other_tensors_are_refused(client, name):
    rows = np.arange(100_000)
    state = state_after(client, D.from_tensor_slices(rows), 3)
    rows[-1] = 0
    with pytest.raises(ws.InvalidArgumentError, match="from_tensor_slices"):
        client.iterate(D.from_tensor_slices(rows), state)

    client.save(name, {"rows": rows})
    state = state_after(client, D.from_bundle(name, "rows"), 3)
    client.save(name, {"rows": rows + 1})
    with pytest.raises(ws.FailedPreconditionError, match=f'"rows" of "{name}" differs'):
        client.iterate(D.from_bundle(name, "rows"), state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / "part-2").write_text("line 9\n"), 'part-2" differs'),
        (lambda folder: (folder / "part-4").touch(), '5 files .* of 4, .*part-4" is the first'),
        (lambda folder: (folder / "part-3").unlink(), "3 files .* in place of 4"),
        (lambda folder: (folder / "part-3").rename(folder / "part-5"), 'part-5" differs'),
    ],
)
@pytest.mark.parametrize("is_listed", [False, True])
def test_changed_files_are_refused_by_name(client, tmp_path, change, message, is_listed):
    dataset = file_source(tmp_path, "text_lines")
    if is_listed:
        dataset = D.list_files(f"{tmp_path.name}/part-*").flat_map(D.text_lines)
    state = state_after(client, dataset, 2)
    change(tmp_path)
    with pytest.raises(ws.FailedPreconditionError, match=message):
        client.iterate(dataset, state)


def test_a_large_file_that_was_only_copied_can_be_let_through(eager, tmp_path):
    dataset = file_source(tmp_path, "text_lines", counts=[20_000]).take(4)
    state = state_after(eager, dataset, 3)
    os.utime(tmp_path / "part-0", (0, 0))
    with pytest.raises(ws.FailedPreconditionError, match="check_files=False"):
        eager.iterate(dataset, state)
    assert list(eager.iterate(dataset, state, check_files=False)) == [b"line 3"]


def test_damaged_and_truncated_states_are_refused(eager):
    state = state_after(eager, pipeline(), 3)
    for i in range(len(state)):
        for damaged in (state[:i], state[:i] + bytes([state[i] ^ 1 << i % 8]) + state[i + 1 :]):
            with pytest.raises(ws.DataLossError, match="damaged"):
                eager.iterate(pipeline(), damaged)


def test_a_newer_format_is_refused_as_such(eager):
    state = State.parse(state_after(eager, pipeline(), 3))
    for place, message in [(8, "format 2"), (16 + len(state.head), "from a newer warmstore")]:
        snapshot = state.snapshot[:place] + b"\2" + state.snapshot[place + 1 :]
        with pytest.raises(ws.FailedPreconditionError, match=message):
            eager.iterate(pipeline(), dataclasses.replace(state, snapshot=snapshot).encode())


def altered(state, draw):
    if draw.random() < 0.1:
        field = draw.choice(["steps", "rank", "has_ended"])
        return dataclasses.replace(state, **{field: draw.choice([0, 1, 99, 2**32 - 1])})
    snapshot = bytearray(state.snapshot)
    first = 0 if draw.random() < 0.15 else len(snapshot) - len(state.archive)
    place = draw.randrange(first, len(snapshot))
    nearby = bytes([(snapshot[place] + draw.choice([-1, 1])) % 256])
    snapshot[place : place + draw.choice([1, 1, 1, 0, len(snapshot)])] = draw.choice(
        [nearby, nearby, b"", b"\0", b"\x7f", draw.randbytes(1), b"\xff" * 8 + b"\x7f"]
    )
    return dataclasses.replace(state, snapshot=bytes(snapshot))


def test_altered_states_with_good_checksums_never_crash_the_server(eager_server, tmp_path):
    datasets = [make() for name, make in OPERATORS.items() if name not in ("nothing", "captures")]
    datasets.append(file_source(tmp_path, "tfrecord", "GZIP"))
    draw, outcomes = random.Random(5), collections.Counter()
    # An altered count can make the server skip for ever, which the timeout ends.
    with eager_server.connect(timeout=1) as hasty, eager_server.connect() as patient:
        for dataset in datasets:
            iterator = patient.iterate(dataset)
            states = [State.parse(iterator.state()) for _ in iterator]
            for _ in range(15):
                state = altered(draw.choice(states), draw).encode()
                try:
                    list(itertools.islice(hasty.iterate(dataset, state), 50))
                    outcomes[None] += 1
                except ws.Error as error:
                    outcomes[type(error)] += 1
    assert eager_server.process.poll() is None
    assert not outcomes.keys() & {ws.UnavailableError, ws.InternalError}
    assert outcomes[None] > 50
    assert outcomes[ws.DataLossError] > 200


def bits(key, index):
    value = (key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def shuffled(count, size, key):
    waiting, buffer = list(range(count)), []
    for draw in range(count):
        while waiting and len(buffer) < size:
            buffer.append(waiting.pop(0))
        chosen = bits(key, draw) * len(buffer) >> 64
        yield buffer[chosen]
        buffer[chosen] = buffer[-1]
        buffer.pop()


def permuted(index, size, key):
    half = max(4, ((size - 1).bit_length() + 1) // 2)
    while True:
        left, right = divmod(index, 2**half)
        for turn in range(8):
            left, right = right, left ^ bits(key, 8 * right + turn) % 2**half
        if (index := left << half | right) < size:
            return index


def test_shuffles_draw_as_the_format_specifies(client):
    for epoch in (0, 3):
        key = bits(42, epoch)
        assert values_of(client, D.range(30).shuffle(7, 42), epoch=epoch) == [*shuffled(30, 7, key)]
        for size in (1, 10, 257, 10**15):
            order = values_of(client, D.range(size).global_shuffle(42).take(20), epoch=epoch)
            assert order == [permuted(i, size, key) for i in range(min(size, 20))]
    passes = values_of(client, D.range(9).shuffle(4, 42).repeat(2))
    assert passes == [x for n in (0, 1) for x in shuffled(9, 4, bits(42, bits(0, n)))]


def test_the_vectors_of_the_format(client):
    assert values_of(client, D.range(10).shuffle(4, 42)) == [1, 4, 3, 0, 2, 6, 8, 7, 9, 5]
    assert values_of(client, D.range(10).global_shuffle(42)) == [8, 1, 5, 3, 9, 2, 7, 4, 6, 0]
    mixed = D.sample_from_datasets([D.range(5), D.range(5, 10)], seed=42)
    assert values_of(client, mixed) == [0, 5, 1, 2, 6, 3, 4, 7, 8, 9]


def stored_pipeline():
    vectors = D.text_lines("numbers").map(lambda line: ws.to_number(line, "int64"))
    vectors = vectors.interleave(lambda x: D.range(x, x + 2), 2).map(lambda x: ws.fill([x % 3], x))
    return vectors.shuffle(3).repeat(2).bucket_by_sequence_length(ws.length, [2], [3, 2])


# Never write these anew: users' checkpoints hold such bytes.
STORED_STATE = bytes.fromhex(
    "575349544552415401000000410000000a3b090221168bb802ebb61a24080812208ef2338b30a12407e4feac69d4"
    "ec096bfc60ea4dc1d1c265a1ba93933b0551ae2208080112041494bc8f2801100118010101010101010101010101"
    "abe9b6d5c4d894ca900106020000000002010102030000080a000000000000000000080c00000000000000000004"
    "01000000d4d888acebac89cdf8010102000101020300000814000000000000000000081600000000000000000004"
    "01000000c4f483bcd9c383904701020000020201000101080a00000000000000010001000000a8a3a50c6ae294ca"
    "02000000000000000000000000000000486b056764da6f1e"
)
STORED_REST = [
    [[41, 41], [20, 20]],
    [[0], [31], [10]],
    [[0], [31], [40]],
    [[11, 11], [41, 41]],
    [[]],
]


def test_a_state_of_the_first_release_restores(own_client, tmp_path):
    (tmp_path / "numbers").write_text("10\n20\n30\n40\n")
    assert State.parse(STORED_STATE).archive
    assert State.parse(STORED_STATE).encode() == STORED_STATE
    assert values_of(own_client, stored_pipeline(), state=STORED_STATE) == STORED_REST
