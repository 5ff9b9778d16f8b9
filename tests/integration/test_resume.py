"""A restored iterator goes on as the unbroken one does."""

import itertools
import random

import numpy as np
import pytest

import warmstore as ws
from support.elements import plain, read_all, values_of
from support.pipelines import random_pipeline
from support.resumable import COMPRESSORS, FORMATS, OPERATORS, file_source
from support.states import State

D = ws.Dataset


def record(iterator):
    """Its elements, and its state before each, after the last, and after the end."""
    elements, states = [], [iterator.state()]
    for element in iterator:
        elements.append(plain(element))
        states.append(iterator.state())
    return elements, [*states, iterator.state()]


def check_resumes(client, dataset, cuts=None):
    elements, states = record(client.iterate(dataset))
    for cut in (
        [0, *cuts(len(states)), len(states) - 2, len(states) - 1] if cuts else range(len(states))
    ):
        assert read_all(client, dataset, state=states[cut]) == elements[cut:], f"cut at {cut}"

    # Many breaks in one pass. After a stride of 0, a restored iterator is saved unused.
    stride = 1 + len(elements) // 6
    state, seen = states[0], []
    for count in itertools.cycle([1, 0, stride]):
        with client.iterate(dataset, state) as iterator:
            taken = [plain(element) for element in itertools.islice(iterator, count)]
            state = iterator.state()
        seen += taken
        if len(taken) < count:
            break
    assert seen == elements
    assert read_all(client, dataset, state=state) == []
    return states


def check_archives_are_used(states):
    for state in map(State.parse, states[1:]):
        assert state.archive
        assert state.snapshot_step == state.steps - 1


@pytest.mark.parametrize("operator", OPERATORS)
def test_an_operator_resumes_from_every_position(eager, operator):
    states = check_resumes(eager, OPERATORS[operator]())
    if operator != "nothing":
        check_archives_are_used(states)


@pytest.mark.parametrize("operator", OPERATORS)
def test_an_operator_resumes_between_snapshots(client, operator):
    check_resumes(client, OPERATORS[operator](), lambda count: [count // 2])


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize("kind", FORMATS)
def test_files_resume_from_every_position(eager, tmp_path, kind, compression):
    dataset = file_source(tmp_path, kind, compression).repeat(2)
    check_archives_are_used(check_resumes(eager, dataset))


@pytest.mark.parametrize("threads", [None, 2])
def test_interleaved_files_resume(either, tmp_path, threads):
    file_source(tmp_path, "text_lines")
    paths = D.list_files(f"{tmp_path.name}/part-*", shuffle=True).repeat(2)
    check_resumes(either, paths.interleave(D.text_lines, 3, 2, threads))


def test_stored_tensors_resume(either, name):
    either.save(name, {"x": np.arange(14.0).reshape(7, 2), "text": np.array(list("abcdefg"))})
    check_resumes(either, D.from_bundle(f"{name}@0", ["x", "text"]).shuffle(3).repeat(2))


@pytest.mark.parametrize("seed", range(60))
def test_a_random_pipeline_resumes(eager, client, seed):
    def cuts(count):
        return random.Random(seed).choices(range(count), k=4)

    check_resumes(client if seed % 4 == 0 else eager, random_pipeline(seed), cuts)


def test_a_state_counts_what_was_yielded_and_not_what_was_prefetched(client):
    iterator = client.iterate(dataset := D.range(10**12))
    assert list(itertools.islice(iterator, 3)) == [0, 1, 2]
    iterator.close()
    assert next(client.iterate(dataset, iterator.state())) == 3
    with pytest.raises(ws.FailedPreconditionError, match="closed"):
        next(iterator)


def test_the_number_of_threads_may_change(eager):
    def pipeline(threads):
        return D.range(6).interleave(D.range, 3, 1, threads).map(lambda x: x + 1, threads)

    for before, after in [(None, 3), (3, None)]:
        elements, states = record(eager.iterate(pipeline(before)))
        for cut, state in enumerate(states):
            assert read_all(eager, pipeline(after), state=state) == elements[cut:]


def test_an_error_comes_again_at_its_place(eager):
    dataset = D.from_tensor_slices([b"1", b"2", b"3", b"x", b"5"]).map(
        lambda text: ws.to_number(text, "int64"), num_parallel_calls=2
    )
    iterator = eager.iterate(dataset)
    assert next(iterator) == 1
    for left in ([2, 3], []):
        iterator = eager.iterate(dataset, iterator.state())
        assert list(itertools.islice(iterator, len(left))) == left
        with pytest.raises(ws.InvalidArgumentError, match="x"):
            next(iterator)


def test_a_later_epoch_starts_afresh_with_the_seeds_of_the_state(client):
    dataset = D.range(50).shuffle(50)
    iterator = client.iterate(dataset, epoch=2)
    first, state, rest = next(iterator), iterator.state(), list(iterator)
    assert values_of(client, dataset, state=state) == rest
    assert values_of(client, dataset, state=state, epoch=2) == rest
    later = values_of(client, dataset, state=state, epoch=3)
    assert later == values_of(client, dataset, state=iterator.state(), epoch=3)
    assert later != [first, *rest]
    assert sorted(later) == list(range(50))
    with pytest.raises(ws.InvalidArgumentError, match="another pipeline's"):
        client.iterate(D.range(50), state, epoch=3)


@pytest.mark.parametrize(
    "finish",
    [
        lambda lines: lines,
        lambda lines: lines.shuffle(100),
        lambda lines: lines.global_shuffle(),
        lambda lines: lines.map(lambda line: line, 2).repeat(3),
    ],
    ids=["plain", "shuffle", "global_shuffle", "parallel"],
)
def test_a_restore_does_not_replay_from_the_start(client, tmp_path, finish):
    count = 400_000
    (tmp_path / "lines").write_bytes(b"".join(b"%d\n" % n for n in range(count)))
    lines = finish(D.text_lines(f"{tmp_path.name}/lines"))
    dataset = lines.take(count).batch(1000)
    iterator = client.iterate(dataset)
    assert sum(1 for _ in itertools.islice(iterator, 399)) == 399
    restored = client.iterate(dataset, iterator.state())
    assert list(map(plain, restored)) == list(map(plain, iterator))
    assert 1000 <= max(stage.elements for stage in restored.stats()) < count / 2


def test_a_restore_reads_only_the_rest_of_a_file(eager, eager_server, tmp_path):
    np.arange(8 << 20, dtype=np.int32).tofile(tmp_path / "tokens")
    dataset = D.token_file(f"{tmp_path.name}/tokens", 1 << 16, "int32").map(lambda row: row[0])
    _, states = record(eager.iterate(dataset))
    before = eager_server.bytes_read()
    assert values_of(eager, dataset, state=states[127]) == [127 << 16]
    assert eager_server.bytes_read() - before < 4 << 20
    (tmp_path / "tokens").unlink()


@pytest.mark.parametrize("kind", [*FORMATS, "range", "slices", "bundle"])
def test_a_global_shuffle_is_new_in_each_epoch_and_has_a_small_state(eager, tmp_path, name, kind):
    rows = np.arange(40_000).reshape(400, 100)
    if kind == "bundle":
        source = D.from_bundle(eager.save(name, {"rows": rows}), "rows")
    elif kind in FORMATS:
        source = file_source(tmp_path, kind, counts=[0, 90, *[2] * 254])
    else:
        source = D.range(400) if kind == "range" else D.from_tensor_slices(rows)
    in_order = read_all(eager, source)
    dataset = source.global_shuffle(5).repeat(2)
    elements, states = record(eager.iterate(dataset))
    size = len(in_order)
    assert in_order != elements[:size] != elements[size:]
    for epoch in (elements[:size], elements[size:]):
        assert sorted(epoch, key=repr) == sorted(in_order, key=repr)
    assert max(map(len, states)) < 4096
    for cut in (size - 1, size, size + 1):
        assert read_all(eager, dataset, state=states[cut]) == elements[cut:]


def test_a_global_shuffle_refuses_what_can_only_be_read_in_order(client, tmp_path):
    for source in (file_source(tmp_path, "tfrecord", "GZIP"), D.range(5).filter(lambda x: x > 1)):
        with pytest.raises(ws.InvalidArgumentError, match="readable in any order"):
            client.iterate(source.global_shuffle(1))


def test_a_save_takes_the_position_at_its_call(either, name):
    train, other = D.range(100).shuffle(10), D.range(5)
    iterator, second = either.iterate(train), either.iterate(other)
    weights = {"w": np.zeros(1 << 18)}
    next(iterator), next(second)
    either.save(name, weights, 1, iterators={"train": iterator, "train-2": second.state()})
    rest = [next(iterator)]
    future = either.save_async(name, weights, 2, iterators={"train": iterator})
    rest.append(next(iterator))
    with either.writer(name, 3, 0, 1, "attempt") as writer:
        writer.put_iterator("train", iterator)
        rest += iterator
    assert future.result() == f"{name}@2"
    for step in (1, 2, 3):
        assert values_of(either, train, resume=(f"{name}@{step}", "train")) == rest[step - 1 :]
    assert values_of(either, train, resume=(name, "train")) == rest[2:]
    assert values_of(either, other, resume=(f"{name}@1", "train-2")) == [1, 2, 3, 4]
    assert list(either.info(f"{name}@1").iterators) == ["train", "train-2"]
    assert either.load(f"{name}@1").keys() == {"w"}


def test_a_version_does_not_inherit_positions(client, name):
    base = client.save(name, {"w": np.ones(2)}, iterators={"train": client.iterate(D.range(3))})
    later = client.save(name, {"b": np.ones(2)}, base=base)
    with pytest.raises(ws.NotFoundError, match=f'{later} has no iterator "train"'):
        client.iterate(D.range(3), resume=(later, "train"))
    with pytest.raises(ws.NotFoundError, match='no iterator "test"; it has "train"'):
        client.iterate(D.range(3), resume=(base, "test"))


@pytest.mark.parametrize(
    ("iterators", "error", "message"),
    [
        (lambda it: {"train": iter([1])}, ws.InvalidArgumentError, "no exact position"),
        (lambda it: {"train": it.state()[1:]}, ws.DataLossError, "damaged"),
        (lambda it: {"train": [it, it]}, ws.InvalidArgumentError, "of one rank"),
        (lambda it: {"train": []}, ws.InvalidArgumentError, "no position"),
        (lambda it: {"a/b": it}, ws.InvalidArgumentError, "slash"),
    ],
)
def test_a_bad_position_saves_nothing(client, name, iterators, error, message):
    with pytest.raises(error, match=message):
        client.save(name, {"w": np.ones(2)}, iterators=iterators(client.iterate(D.range(3))))
    assert client.latest(name) is None


@pytest.mark.parametrize("prefetch", [0, 1, 5])
def test_devices_take_turns_and_their_state_leaves_out_what_is_only_placed(client, prefetch):
    dataset, placed = D.range(7), []

    def place(element, device):
        placed.append(element)
        return device, element

    devices = client.iterate(dataset).to_devices("ab", place, prefetch)
    for number in range(7):
        assert values_of(client, dataset, state=devices.state()) == list(range(number, 7))
        assert next(devices) == ("ab"[number % 2], number)
        assert len(placed) == min(7, number + 1 + 2 * prefetch)
    assert list(devices) == values_of(client, dataset, state=devices.state()) == []


def test_an_element_that_could_not_be_placed_is_not_skipped(client):
    failures = [MemoryError()]

    def place(element, device):
        if element == 2 and failures:
            raise failures.pop()
        return device, element

    devices = client.iterate(D.range(4)).to_devices("ab", place)
    with pytest.raises(MemoryError):
        next(devices)
    assert list(devices) == [("a", 0), ("b", 1), ("a", 2), ("b", 3)]
