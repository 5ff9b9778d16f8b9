"""Ranks share one pipeline, and go on with any other number of ranks."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warmstore as ws
from support.elements import plain, read_all, values_of
from support.resumable import OPERATORS
from support.server import Server

D = ws.Dataset
TWO_EPOCHS = D.range(6).shuffle(4, seed=3).repeat(2).enumerate().map(lambda i, x: 100 * i + x)
BATCHES = D.range(11).shuffle(5, seed=3).batch(6).repeat(2)
SIZES = range(1, 6)


def in_turn(ranks):
    """The rest of their elements, in the pipeline's order."""
    return [x for step in itertools.zip_longest(*ranks) for x in step if x is not None]


def joined(ranks):
    return [np.concatenate(parts).tolist() for parts in zip(*ranks, strict=True)]


def states_of(ranks):
    return [rank.state() for rank in ranks]


@pytest.mark.parametrize("before", SIZES)
def test_elements_resume_on_every_world_size_from_every_position(either, launch, before):
    whole = values_of(either, TWO_EPOCHS)
    ranks = launch(either, TWO_EPOCHS, before)
    for cut in range(len(whole) + 1):
        for after in SIZES:
            resumed = launch(either, TWO_EPOCHS, after, states_of(ranks))
            # In the same layout, each rank keeps its share.
            turn = cut % after if after == before else 0
            assert in_turn(resumed[turn:] + resumed[:turn]) == whole[cut:], (cut, after)
        assert [*itertools.islice(ranks[cut % before], 1)] == whole[cut : cut + 1]


@pytest.mark.parametrize("before", SIZES)
def test_batches_resume_on_every_world_size_from_every_position(either, launch, before):
    options = {"split": "batch", "allow_uneven": True}
    whole = values_of(either, BATCHES)
    ranks = launch(either, BATCHES, before, **options)
    for cut in range(len(whole) + 1):
        for after in SIZES:
            assert (
                joined(launch(either, BATCHES, after, states_of(ranks), **options)) == whole[cut:]
            )
        assert joined(itertools.islice(rank, 1) for rank in ranks) == whole[cut : cut + 1]


@pytest.mark.parametrize("split", ["element", "batch"])
@pytest.mark.parametrize("seed", range(12))
def test_ranks_at_different_positions_resume_again_and_again(either, launch, split, seed):
    draw = random.Random(seed)
    numbers = D.range(90).shuffle(8)
    dataset, seen, state = numbers.batch(7) if split == "batch" else numbers, [], ()
    for is_last in (False, False, False, False, True):
        ranks = launch(either, dataset, draw.choice(SIZES), *state, split=split, allow_uneven=True)
        for rank in ranks:
            seen += itertools.islice(rank, None if is_last else draw.randrange(4))
        state = [draw.sample(states_of(ranks), len(ranks))]
    assert sorted(np.hstack(seen)) == list(range(90))


def test_the_split_may_change_too(eager, launch):
    dataset, seen, state = D.range(60).batch(6), [], ()
    for split, counts in [("batch", [2, 0, 1]), ("element", [0, 2]), ("batch", [None, None])]:
        ranks = launch(eager, dataset, len(counts), *state, split=split)
        for rank, count in zip(ranks, counts, strict=True):
            seen += itertools.islice(rank, count)
        state = [states_of(ranks)]
    assert sorted(np.hstack(seen)) == list(range(60))


@pytest.mark.parametrize("after", [2, 3, 4])
def test_one_state_stands_for_all_ranks_in_step(either, launch, after):
    ranks = launch(either, D.range(20), 3)
    assert in_turn(itertools.islice(rank, 2) for rank in ranks) == list(range(6))
    for rank in ranks:
        assert in_turn(launch(either, D.range(20), after, rank.state())) == list(range(6, 20))


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("after", [1, 2, 4])
def test_an_ended_rank_stands_for_an_ended_group(either, launch, after, drop_remainder):
    ranks = launch(either, D.range(7), 4, drop_remainder=drop_remainder)
    assert in_turn(ranks) == list(range(4 if drop_remainder else 7))
    for states in (states_of(ranks), *states_of(ranks)):
        resumed = launch(either, D.range(7), after, states, drop_remainder=drop_remainder)
        again = launch(
            either, D.range(7), after, resumed[-1].state(), drop_remainder=drop_remainder
        )
        assert in_turn(resumed) == in_turn(again) == []


def test_each_ended_rank_may_bring_its_own_state_to_a_smaller_group(client, launch, name):
    ranks = launch(client, D.range(7), 3)
    assert [len(list(rank)) for rank in ranks] == [3, 2, 2]
    resumed = [
        client.iterate(D.range(7), ranks[r].state(), group=name, rank=r, world_size=2)
        for r in range(2)
    ]
    assert in_turn(resumed) == []


def test_without_a_split_all_see_everything_and_go_on_from_the_slowest(either, launch):
    dataset = D.range(30).shuffle(30)
    ranks = launch(either, dataset, 3, split="none")
    heads = [list(itertools.islice(rank, 4 - r)) for r, rank in enumerate(ranks)]
    states = states_of(ranks)
    first, *others = [head + list(rank) for head, rank in zip(heads, ranks, strict=True)]
    assert others == [first, first]
    assert sorted(first) == list(range(30))
    assert list(map(list, launch(either, dataset, 2, states, split="none"))) == [first[2:]] * 2


def test_the_pipeline_is_computed_once(client, launch):
    ranks = launch(client, D.range(1000).map(lambda x: x + 1), 4)
    assert in_turn(ranks) == list(range(1, 1001))
    times = [rank.stats() for rank in ranks]
    assert [stage.elements for stage in times[0]] == [1000, 1000]
    assert times == [times[0]] * 4


def test_all_ranks_take_as_many_steps_and_learn_the_global_rows(client, launch):
    seen = [
        [(part["x"].tolist(), part["x"].dtype, part["y"].shape, rank.global_rows) for part in rank]
        for rank in launch(
            client, D.range(6).map(lambda x: {"x": x, "y": [x, x]}).batch(4), 4, split="batch"
        )
    ]
    last = [([4], (1, 2)), ([5], (1, 2)), ([], (0, 2)), ([], (0, 2))]
    assert seen == [
        [([r], np.int64, (1, 2), 4), (rows, np.int64, shape, 2)]
        for r, (rows, shape) in enumerate(last)
    ]


def test_all_ranks_get_the_same_bucket(client, launch):
    vectors = D.range(40).map(lambda x: ws.fill([x * 7 % 9], x))
    dataset = vectors.bucket_by_sequence_length(ws.length, [3, 6], [6, 4, 2])
    assert joined(launch(client, dataset, 2, split="batch")) == values_of(client, dataset)
    with pytest.raises(ws.InvalidArgumentError, match="batch size of 4 does not divide among 3"):
        launch(client, dataset, 3, split="batch")


def test_ragged_sparse_and_text_batches_are_split_by_rows(client, launch):
    def element(x):
        return ws.fill([x % 3], x), ws.SparseTensor(ws.reshape(x % 3, [1, 1]), [x], [3]), b"text"

    def rows(batch):
        return [*zip(batch[0].to_list(), batch[1].to_dense().tolist(), batch[2], strict=True)]

    dataset = D.range(7).map(element).ragged_batch(6)
    steps = zip(*launch(client, dataset, 3, split="batch"), strict=True)
    parts = [[row for part in step for row in rows(part)] for step in steps]
    assert parts == [rows(batch) for batch in client.iterate(dataset)]


@pytest.mark.parametrize("operator", ["buckets", "buffered_windows", "sparse", "cache"])
def test_full_buffers_move_to_another_world_size(eager, launch, operator):
    dataset = OPERATORS[operator]()
    ranks = launch(eager, dataset, 3)
    whole = read_all(eager, dataset, state=states_of(ranks))
    assert [plain(next(rank)) for rank in [*ranks, ranks[0]]] == whole[:4]
    assert list(map(plain, in_turn(launch(eager, dataset, 2, states_of(ranks))))) == whole[4:]


def test_each_rank_commits_its_position_with_its_weights(either, launch, name):
    dataset = D.range(40).shuffle(9)
    ranks = launch(either, dataset, 3)
    seen = [x for r, rank in enumerate(ranks) for x in itertools.islice(rank, 2 * r)]

    def save(r):
        with either.writer(name, 9, r, 3, "attempt") as writer:
            writer.put("w", np.full(1, r), offset=[r], shape=[3])
            writer.put_iterator("train", ranks[r])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(save, range(3)))
    for after in (2, 3):
        rest = in_turn(launch(either, dataset, after, resume=(f"{name}@9", "train")))
        assert sorted(seen + rest) == list(range(40))
    with pytest.raises(ws.InvalidArgumentError, match="a ref with a step"):
        launch(either, dataset, 2, resume=(name, "train"))


def test_separate_iterators_cannot_be_saved_under_one_name(client, name):
    def save(r):
        with client.writer(name, 1, r, 2, "attempt") as writer:
            writer.put("w", np.ones(1))
            writer.put_iterator("train", client.iterate(D.range(9).shard(2, r)))

    with ThreadPoolExecutor(2) as pool:
        for outcome in [pool.submit(save, r) for r in range(2)]:
            with pytest.raises(ws.InvalidArgumentError, match="train/rank-0"):
                outcome.result()


def test_the_kth_iterators_of_the_ranks_are_one(client, name):
    def make(rank):
        options = {"group": name, "rank": rank, "world_size": 2}
        return [client.iterate(D.range(size).shuffle(size), **options) for size in (50, 50, 7)]

    orders = [in_turn(ranks) for ranks in zip(make(0), make(1), strict=True)]
    assert list(map(sorted, orders)) == [list(range(size)) for size in (50, 50, 7)]
    assert orders[0] != orders[1]


def test_a_rank_may_come_after_the_others_have_gone(client, name):
    dataset = D.range(30).shuffle(30)
    shares = [values_of(client, dataset, group=name, rank=r, world_size=3) for r in range(3)]
    assert sorted(in_turn(shares)) == list(range(30))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": D.range(10**9).batch(6)}, r"in its pipeline, stage 2 \(batch\) differs"),
        ({"world_size": 4}, "its world size is 4, not 2"),
        ({"split": "batch"}, "its split"),
        ({"epoch": 1}, "another epoch"),
        ({"rank": 2}, "no rank 2 in a world_size of 2"),
        ({"group": None}, "need a group"),
        ({"split": "file"}, "split is 'file'"),
        ({"split": "none", "drop_remainder": True}, "drop_remainder is for"),
        ({"split": "batch", "dataset": D.range(4)}, "needs batches"),
    ],
)
def test_a_rank_that_differs_is_refused(client, name, options, message):
    shared = {"dataset": D.range(10**9).batch(4096), "group": name, "world_size": 2}
    with client.iterate(**shared), pytest.raises(ws.InvalidArgumentError, match=message):
        client.iterate(**shared | {"rank": 1} | options)


def test_a_rank_cannot_join_twice(server, name):
    options = {"dataset": D.range(10**9).batch(4096), "group": name, "world_size": 2}
    refusal = pytest.raises(ws.AlreadyExistsError, match="rank 0 has joined already")
    with server.connect() as one, one.iterate(**options), server.connect() as other, refusal:
        other.iterate(**options)


def test_states_that_are_not_a_whole_group_are_refused(client, launch):
    states, others = (states_of(launch(client, D.range(9), 3)) for _ in range(2))
    for given, message in [
        (states[:2], "rank 2 of 3 is missing"),
        ([*states, states[1]], "two states are rank 1's"),
        ([*states[:2], others[2]], "ranks 0 and 2 are not of one iterator"),
    ]:
        with pytest.raises(ws.InvalidArgumentError, match=message):
            client.iterate(D.range(9), given)


@pytest.mark.parametrize("fault", ["has not joined", "has stopped reading"])
def test_a_rank_that_leads_too_far_names_the_laggard(tmp_path, fault):
    dataset = D.range(3000).map(lambda x: ws.fill([1 << 14], x))
    with Server(tmp_path, "--iterator-memory", "8MiB") as server, server.connect(timeout=2) as own:
        options = {"group": "launch", "world_size": 2}
        leader = own.iterate(dataset, rank=0, **options)
        laggard = own.iterate(dataset, rank=1, **options) if "reading" in fault else None
        seen = []
        with pytest.raises(ws.DeadlineExceededError, match=f"for rank 1, which {fault}"):
            seen.extend(row[0] for row in leader)
        assert seen == list(range(0, 2 * len(seen), 2))
        assert laggard is None or next(laggard)[0] == 1
