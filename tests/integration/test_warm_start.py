"""What the new rows hold."""

import numpy as np
import pytest

import warmstore as ws
from support.arrays import FIXED_WIDTH, assert_same, random_array, sliced

OLD = list("abcdef")
NEW = list("fxabdyz")
KEPT, SOURCES, ADDED = [0, 2, 3, 4], [5, 0, 1, 3], [1, 5, 6]


@pytest.fixture
def start(client, name):
    """Saves tensors with the old vocabulary, warm-starts them, and gives the result."""

    def call(tensors, new=NEW, old=OLD, **options):
        source = client.save(name, tensors, vocabularies={"tokens": old})
        call.report = client.warm_start(source, name, new, **options)
        return client.load(call.report.ref)

    return call


@pytest.fixture
def table(rng):
    return rng.standard_normal((6, 4), np.float32)


def test_a_whole_model_moves_together(start, rng, table):
    state = {
        "model": {"emb": table, "out/kernel": table.T + 1, "out/bias": table[:, 0], "w": table[:4]},
        "optimizer": {"emb": {"exp_avg": table * 2, "exp_avg_sq": table**2, "step": 9}},
    }
    result = start(state, init="mean")
    model, slots = result["model"], result["optimizer"]["emb"]
    for new, old in [
        (model["emb"], table),
        (model["out/kernel"].T, table + 1),
        (model["out/bias"], table[:, 0]),
    ]:
        assert_same(new[KEPT], old[SOURCES])
        np.testing.assert_allclose(new[ADDED], [old.mean(0)] * 3, rtol=1e-5, atol=1e-7)
    assert_same(model["w"], table[:4])
    assert_same(slots["exp_avg"][KEPT], table[SOURCES] * 2)
    assert not slots["exp_avg"][ADDED].any()
    np.testing.assert_allclose(slots["exp_avg_sq"][1], (table[SOURCES] ** 2).mean(0), rtol=1e-5)
    assert slots["step"] == 9

    roles = [(t.role, t.axis, t.kept, t.new, t.dropped) for t in start.report.tensors]
    assert roles == [
        (role, int(role == "head"), 4, 3, 2)
        for role in ("embedding", "head", "bias", "first moment", "second moment")
    ]
    tokens = start.report.vocabularies["tokens"]
    assert (tokens.new_tokens, tokens.dropped_tokens) == ([b"x", b"y", b"z"], [b"c", b"e"])


def test_untouched_tensors_are_shared_and_outlive_the_source(own_server, own_client, rng, table):
    body = random_array(rng, (1000, 1000))
    own_client.save("old", {"emb": table, "body": body}, vocabularies={"tokens": OLD})
    before = own_server.bytes_written()
    own_client.warm_start("old", "new", NEW)
    assert own_server.bytes_written() - before < body.nbytes / 100
    assert [(d.name, d.new.shape) for d in own_client.diff("old", "new")] == [("emb", (7, 4))]
    own_client.delete("old@0")
    assert_same(own_client.load("new")["body"], body)
    assert own_client.vocabulary("new") == [token.encode() for token in NEW]


def test_a_tied_head_stays_tied_and_has_one_heir_for_each_row(start, table):
    result = start({"emb": table, "lm_head": table}, new=list("abcda"))
    assert result["lm_head"] is result["emb"]
    assert_same(result["emb"][:4], table[:4])
    np.testing.assert_allclose(result["emb"][4], table.mean(0), rtol=1e-5)


def test_an_embedding_that_is_no_head_shares_its_rows(start, table):
    result = start({"emb": table, "lm_head": table + 1}, new=list("abcda"))
    assert_same(result["emb"][4], table[0])
    np.testing.assert_allclose(result["lm_head"][4], table.mean(0) + 1, rtol=1e-5)


def test_auto_draws_match_each_columns_mean_and_spread(start, rng):
    old = (rng.standard_normal((5000, 3)) * [1, 10, 0.1] + [5, 0, -1]).astype(np.float32)
    new = start({"emb": old}, new=np.arange(25_000), old=np.arange(5000), seed=1)["emb"][5000:]
    np.testing.assert_allclose((new.mean(0) - old.mean(0)) / old.std(0), 0, atol=0.03)
    np.testing.assert_allclose(new.std(0), old.std(0), rtol=0.03)


@pytest.mark.parametrize("init", ["auto", "normal", "truncated_normal", "uniform"])
def test_draws_depend_on_the_seed_alone(start, table, init):
    first = start({"emb": table}, init=init, seed=1)["emb"]
    again = start({"emb": sliced(table, [[2], [1]])}, init=init, seed=1, max_rows_in_memory=1)
    assert_same(again["emb"], first)
    assert (start({"emb": table}, init=init, seed=2)["emb"][ADDED] != first[ADDED]).all()


def test_an_average_starts_where_its_weight_does(start, table):
    result = start({"emb": table, "emb/ExponentialMovingAverage": table + 1}, init="normal")
    assert_same(result["emb/ExponentialMovingAverage"][ADDED], result["emb"][ADDED])


def test_scales_take_the_mean_whatever_the_initializer(start):
    result = start(
        {"emb": np.ones((6, 4), np.int8), "emb_scale": np.full((6, 1), 0.5)}, init="zeros"
    )
    assert (result["emb"][1, 0], result["emb_scale"][1, 0]) == (0, 0.5)


def test_means_are_accumulated_wide_and_skip_what_is_not_finite(start):
    old = np.full((5000, 2), 60_000, np.float16)
    old[7] = -np.inf
    result = start({"emb": old}, new=np.arange(5001), old=np.arange(5000), init="mean")
    assert result["emb"][-1].tolist() == [60_000, 60_000]


def test_an_accumulator_never_starts_at_zero(start, table):
    accumulator = np.zeros((6, 4), np.float32)
    accumulator[:, 0] = 4
    assert start({"emb": table, "emb/Adagrad": accumulator})["emb/Adagrad"][1].tolist() == [
        4,
        1,
        1,
        1,
    ]


def test_an_untrained_accumulator_does_not_either(start, table):
    assert start({"emb": table, "emb/Adagrad": np.zeros((6, 4), "f2")})["emb/Adagrad"][1].all()


def test_an_absurd_height_is_refused_at_once(start, table):
    with pytest.raises(ws.InvalidArgumentError, match="over the limit"):
        start({"emb": table}, rows=2**40, dry_run=True)


@pytest.mark.parametrize("dtype", FIXED_WIDTH, ids=str)
def test_every_dtype_keeps_its_bits(start, rng, dtype):
    old = random_array(rng, (6, 2, 3), dtype)
    result = start({"emb": old}, init="zeros")["emb"]
    assert_same(result[KEPT], old[SOURCES])
    assert_same(result[ADDED], np.zeros((3, 2, 3), dtype))


class TestOtherRows:
    # Two leading rows, six tokens, three buckets, and one row of padding.
    TABLE = np.array([100, 101, 0, 1, 2, 3, 4, 5, 200, 201, 202, 1e9], np.float32)[:, None]
    OLD = ws.Vocabulary(OLD, leading_rows=2, oov_buckets=3)

    def rows(self, start, **options):
        result = start({"emb": self.TABLE}, old=self.OLD, init="mean", old_rows=12, **options)
        return result["emb"][:, 0].tolist()

    def test_are_kept_and_stay_out_of_the_mean(self, start):
        tokens = [5, 2.5, 0, 1, 3, 2.5, 2.5]
        assert self.rows(start, pad_to_multiple=7) == [100, 101, *tokens, 200, 201, 202, 0, 0]
        assert (start.report.tensors[0].kept, start.report.tensors[0].padding) == (9, 2)

    def test_buckets_start_afresh_when_their_number_changes(self, start):
        new = ws.Vocabulary(list("abc"), leading_rows=2, oov_buckets=2)
        assert self.rows(start, new=new) == [100, 101, 0, 1, 2, 2.5, 2.5]

    def test_a_height_too_small_is_refused(self, start):
        with pytest.raises(ws.InvalidArgumentError, match="do not fit in the 11 rows"):
            self.rows(start, rows=11)

    def test_a_heads_padding_is_the_mean(self, start, table):
        result = start({"lm_head": table}, rows=8)["lm_head"]
        np.testing.assert_allclose(result[7], table.mean(0), rtol=1e-5)

    def test_a_table_may_end_before_its_vocabulary(self, start, table):
        result = start({"emb": table[:5, :3]}, old_rows=5, init="zeros")["emb"]
        assert not result[0].any()
        assert_same(result[2], table[0, :3])


def test_too_few_kept_rows_are_refused(client, name, start, table):
    with pytest.raises(ws.FailedPreconditionError, match=r"only 2 of its 6 .*33.3%.*min_kept"):
        start({"emb": table}, new=list("ab"))
    assert len(client.list(name)) == 1
    assert len(start({"emb": table}, new=list("ab"), min_kept=0.3)["emb"]) == 2


def test_a_dry_run_reports_and_saves_nothing(client, name, table):
    client.save(name, {"emb": table})
    report = client.warm_start(name, name, NEW, OLD, dry_run=True)
    assert (report.ref, report.tensors[0].new_shape, len(client.list(name))) == (None, (7, 4), 1)
    assert "4 kept" in str(report)


def test_special_tokens_match_by_role(start, table):
    old, new = [*"abcde", "<end>"], [*"abcde", "</s>"]
    with pytest.raises(ws.InvalidArgumentError, match='neither vocabulary has "<eos>"'):
        start({"emb": table}, new=new, old=old, special={"eos": "<eos>"})
    result = start({"emb": table}, new=new, old=old, special={"eos": ["<end>", "</s>"]})
    assert_same(result["emb"], table)


def test_rows_and_columns_move_in_one_call(client, name, rng):
    scores = rng.standard_normal((3, 2, 5))
    client.save(name, {"scores": scores}, vocabularies={"user": [7, 8, 9], "item": list("abcde")})
    remaps = {
        "user": ws.Remap([9, 7, 1], tensors=["scores:0"], init="zeros"),
        "item": ws.Remap(list("edc"), tensors=[("scores", -1)]),
    }
    client.warm_start(name, name, vocabularies=remaps)
    expected = np.concatenate([scores[[2, 0]], np.zeros((1, 2, 5))])[..., [4, 3, 2]]
    assert_same(client.load(name)["scores"], expected)


def test_renaming_takes_slots_and_the_structure_along(start, client, name, table):
    state = {"old": {"emb": table, "w": table[:2]}, "opt": {"old/emb": {"m": table + 1}}, "step": 3}
    result = start(state, rename={"old/emb": "new/words", "old/*": "body/*"})
    assert sorted(client.info(name).tensors) == ["body/w", "new/words", "opt/new/words/m"]
    assert result["new"]["words"].shape == result["opt"]["new/words"]["m"].shape == (7, 4)
    assert "old" not in result
    assert client.info(name).vocabularies["tokens"].indexes[0] == ("new/words", 0)
    with pytest.raises(ws.InvalidArgumentError, match='two tensors would be named "old/w"'):
        start(state, rename={"old/emb": "old/w"})


@pytest.mark.parametrize("axis", [0, 1])
def test_a_table_larger_than_a_window_is_read_once(own_server, own_client, rng, axis):
    old = rng.random((700_000, 32), np.float32)
    ids = rng.permutation(len(old) + 1000)
    saved = {"emb": old} if axis == 0 else {"lm_head": old.T}
    own_client.save("run", saved, vocabularies={"tokens": np.arange(len(old))})
    before = own_server.bytes_read() + own_server.bytes_written()
    own_client.warm_start("run", "run", ids, init="mean", max_rows_in_memory=1000)
    assert own_server.bytes_read() + own_server.bytes_written() - before < 5 * old.nbytes
    (result,) = own_client.load("run").values()
    result, is_kept = result.swapaxes(0, axis), ids < len(old)
    assert_same(result[is_kept], old[ids[is_kept]])
    np.testing.assert_allclose(result[~is_kept][0], old.mean(0, np.float64), rtol=1e-6)
