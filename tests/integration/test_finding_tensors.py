"""Which tensors a warm start moves, and when it stops to ask."""

import json

import numpy as np
import pytest

import warmstore as ws

V = 20
OLD, NEW = np.arange(V), np.arange(V + 3)


def model(shapes):
    return {name: np.ones(shape, np.float32) for name, shape in shapes.items()}


@pytest.fixture
def moved(client, name):
    def call(shapes, config=None, **options):
        files = {"config.json": json.dumps(config)} if config else {}
        source = client.save(name, model(shapes), vocabularies={"tokens": OLD}, files=files)
        call.report = client.warm_start(source, name, NEW, **options)
        return {tensor.name: tensor.role for tensor in call.report.tensors}

    return call


@pytest.mark.parametrize(
    "expected",
    [
        {"w": "embedding"},
        {"embed.weight": "embedding", "lm_head.weight": "head"},
        {"0.weight": "embedding", "2.weight": "head", "2.bias": "bias"},
        {"word_embeddings": "embedding and head", "cls/output_bias": "bias"},
        {"emb": "embedding", "emb/adam_m": "first moment", "emb/adam_v": "second moment"},
        {"emb": "embedding", "emb/Adam": "first moment", "emb/Adam_1": "second moment"},
        {"emb": "embedding", "emb/Ftrl": "second moment", "emb/Ftrl_1": "first moment"},
        {
            "user/w": "embedding",
            "training/Ftrl/user/w/accumulator": "second moment",
            "training/Ftrl/user/w/linear": "first moment",
        },
        {
            "emb/.ATTRIBUTES/VARIABLE_VALUE": "embedding",
            "emb/.OPTIMIZER_SLOT/optimizer/v/.ATTRIBUTES/VARIABLE_VALUE": "second moment",
        },
        {"model/emb.weight": "embedding", "optimizer/state/0/sum": "second moment"},
        {
            "params/emb": "embedding",
            "opt_state/0/mu/emb": "first moment",
            "nu/emb": "second moment",
        },
        {"params/linear": "embedding", "opt_state/0/nu/linear": "second moment"},
        {"0/emb": "embedding", "1/0/mu/emb": "first moment", "1/0/nu/emb": "second moment"},
        {"m/emb.weight": "embedding", "optimizer/state/0/exp_avg": "first moment"},
        {"opt_in/emb": "embedding", "opt_in/emb/Adagrad": "second moment"},
        {"model/emb": "embedding", "model_ema/emb": "average"},
        {"layers/embedding/vars/0": "embedding", "optimizer/vars/2": "optimizer slot"},
    ],
)
def test_what_is_certain_is_found(moved, expected):
    shapes = {name: (V,) if "bias" in name else (V, 8) for name in expected}
    assert moved(shapes | {"dense/kernel": (8, 8), "dense/bias": (8,), "step": ()}) == expected


def test_a_factored_slot_follows_its_weight(moved):
    shapes = {"emb": (V, 8), "opt/emb/exp_avg_sq_row": (V,), "opt/emb/exp_avg_sq_col": (8,)}
    assert moved(shapes) == {"emb": "embedding", "opt/emb/exp_avg_sq_row": "second moment"}


@pytest.mark.parametrize(
    ("shapes", "named"),
    [
        ({"emb": (V, V)}, ["emb"]),
        ({"user_emb": (V, 8), "item_emb": (V, 8)}, ["user_emb", "item_emb"]),
        ({"emb": (V, 8), "position_embeddings": (V, 8)}, ["emb", "position_embeddings"]),
        ({"emb": (V, 8), "a/kernel": (8, V), "a/bias": (V,), "b/kernel": (V, 2)}, ["b/kernel"]),
        ({"emb": (V + 1, 8)}, ["emb"]),
        ({"emb": (V - 1, 8)}, ["emb"]),
        ({"emb": (V, 8), "lm_head": (V + 1, 8)}, ["lm_head"]),
        ({"emb": (V + 40, V)}, ["emb"]),
        ({"emb": (V, 8), "fc.weight": (V + 1, 8), "fc.bias": (V + 1,)}, ["fc.bias"]),
        ({"emb": (V, 8), "output_bias": (V + 2,)}, ["output_bias"]),
        ({"emb": (V + 9, 8), "pooler.weight": (V, 8), "pooler.bias": (V,)}, ["emb"]),
        ({"emb": (V, 8), "conv/kernel": (3, 8, V), "conv/bias": (V,)}, ["conv/kernel"]),
        ({"user_emb": (V, 8), "item.weight": (V, 8), "item.bias": (V,)}, ["item.weight"]),
        ({"u/emb": (V, 8), "v/emb": (V, 8)}, ["u/emb", "v/emb"]),
        ({"user/emb": (V, 8), "price_momentum/emb": (V, 8)}, ["price_momentum/emb"]),
    ],
)
def test_a_doubt_stops_it_and_names_the_candidates(client, name, moved, shapes, named):
    with pytest.raises(ws.InvalidArgumentError) as caught:
        moved(shapes)
    assert all(f'"{tensor}"' in str(caught.value) for tensor in named)
    assert len(client.list(name)) == 1


def test_naming_a_tensor_settles_a_doubt_and_the_rest_is_reported(moved):
    shapes = {"user/emb": (V, 8), "big_user/emb": (V, 8), "user/emb/Adagrad": (V, 8)}
    shapes["big_user/emb/Adagrad"] = (V, 8)
    assert list(moved(shapes, tensors=["user/emb"])) == ["user/emb", "user/emb/Adagrad"]
    assert "big_user/emb" in moved.report.notes[0]
    assert list(moved(shapes, exclude=["user/*"])) == ["big_user/emb", "big_user/emb/Adagrad"]
    assert list(moved({"emb": (V, V)}, tensors=["emb:1"])) == ["emb"]


def test_naming_a_tensor_does_not_explain_its_height(moved):
    with pytest.raises(ws.InvalidArgumentError, match=r"20 tokens.*\[32, 8\].*--old-rows"):
        moved({"emb": (32, 8)}, tensors=["emb"])
    for explanation in ({"old_rows": 32}, {"rows": 32}, {"pad_to_multiple": 16}):
        assert list(moved({"emb": (32, 8)}, **explanation)) == ["emb"]


def test_a_pattern_that_matches_nothing_is_refused(moved):
    with pytest.raises(ws.NotFoundError, match='did you mean "embedding"'):
        moved({"embedding": (V, 8)}, tensors=["embeding"])
    with pytest.raises(ws.NotFoundError, match='"typo"'):
        moved({"embedding": (V, 8)}, exclude=["typo"])


def test_a_nameless_slot_of_two_equal_tables_is_not_guessed(moved):
    shapes = {"a": (V, 8), "b": (V, 8), "optimizer/state/0/sum": (V, 8)}
    with pytest.raises(ws.InvalidArgumentError, match="state/0/sum.* may belong to any"):
        moved(shapes, tensors=["a"])
    assert len(moved(shapes, tensors=["a", "optimizer/state/0/*"])) == 2


def test_a_config_explains_padding_and_is_brought_up_to_date(client, name, moved):
    shapes = {"shared.weight": (32, 8), "decoder.embed_tokens.weight": (32, 8)}
    config = {"vocab_size": 32, "hidden_size": 8, "eos_token_id": 3, "limit": [0.0, float("inf")]}
    assert len(moved(shapes, config)) == 2
    assert json.loads(client.file(name, "config.json")) == config | {"vocab_size": V + 3}
    assert np.array_equal(*client.load(name).values())


def test_every_token_id_of_a_config_follows_and_lost_ones_are_told(client, name):
    config = {
        "is_encoder_decoder": True,
        "decoder": {"vocab_size": 4, "eos_token_id": 0.0, "pad_token_id": 1, "unk_token_id": 1},
        "encoder": {"vocab_size": 9, "eos_token_id": 0},
        "lang_to_id": {"en": 2, "fr": 1},
        "bad_words_ids": [[2, 3], [1, 3]],
        "sequence_bias": [[[3], 2.0], [[1], 1.0]],
    }
    client.save(name, model({"emb": (4, 3)}), files={"config.json": json.dumps(config)})
    new, old = ["b", "a", "</s>"], ["</s>", "<pad>", "a", "b"]
    with pytest.raises(ws.FailedPreconditionError, match="pad_token_id.*--special"):
        client.warm_start(name, name, new, old)
    report = client.warm_start(name, name, new, old, special={"eos": "</s>"})
    assert json.loads(client.file(name, "config.json")) == config | {
        "decoder": {"vocab_size": 3, "eos_token_id": 2, "pad_token_id": 2, "unk_token_id": None},
        "lang_to_id": {"en": 1},
        "bad_words_ids": [[1, 0]],
        "sequence_bias": [[[0], 2.0]],
        "eos_token_id": 2,
    }
    assert "config.json: decoder.pad_token_id 1 -> 2" in report.changed_settings
    assert any("unk_token_id" in note for note in report.notes)


def test_a_version_remembers_what_each_vocabulary_indexes(client, name):
    tensors = model(
        {f"{kind}/{part}": (V, 8) for kind in ("user", "item") for part in ("w", "w/m")}
    )
    client.save(name, tensors, vocabularies={"user": OLD, "item": OLD})
    with pytest.raises(ws.InvalidArgumentError, match="another is of the same size"):
        client.warm_start(name, name, vocabularies={"user": ws.Remap(NEW)})
    first = {"user": ws.Remap(NEW, tensors=["user/*"]), "item": ws.Remap(NEW)}
    client.warm_start(name, name, vocabularies=first)

    report = client.warm_start(name, name, vocabularies={"item": ws.Remap(np.arange(V + 9))})
    assert ([tensor.name for tensor in report.tensors], report.notes) == (
        ["item/w", "item/w/m"],
        [],
    )
    with pytest.raises(ws.InvalidArgumentError, match="both the vocabularies"):
        client.warm_start(name, name, vocabularies={"new": ws.Remap(NEW, NEW, ["user/w"])})


def test_twenty_features_in_one_call(client, name):
    sizes = {f"feature{i}": 100 + i for i in range(20)}
    tensors = model({f"{feature}/emb": (size, 8) for feature, size in sizes.items()})
    client.save(name, tensors, vocabularies={f: np.arange(size) for f, size in sizes.items()})
    remaps = {feature: ws.Remap(np.arange(size * 2)) for feature, size in sizes.items()}
    client.warm_start(name, name, vocabularies=remaps)
    assert [len(table) for table in client.load(name).values()] == [2 * n for n in sizes.values()]
