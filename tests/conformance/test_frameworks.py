"""Each framework's tensors are saved, loaded and filled."""

import dataclasses

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow as tf
import torch

import warmstore as ws
from support.arrays import assert_same


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.bool, torch.complex64]
)
def test_torch_tensors_of_any_layout(client, name, dtype):
    base = torch.arange(12.0).reshape(3, 4).to(dtype)
    state = {"w": base, "t": base.T, "s": base[1, 1], "e": base[:0], "c": base.conj()}
    client.save(name, state)
    loaded = client.load(name, framework="torch")
    into = {key: torch.empty_like(value) for key, value in state.items()}
    client.load(name, into=into)
    for key, value in state.items():
        for result in (loaded[key], into[key]):
            assert result.dtype == dtype
            assert result.tolist() == value.tolist()


def test_thousands_of_torch_tensors(client, name):
    state = {f"w{i}": torch.full([i % 5], i, dtype=torch.bfloat16) for i in range(3000)}
    loaded = client.load(client.save(name, state), framework="torch")
    assert list(loaded) == list(state)
    assert all(map(torch.equal, loaded.values(), state.values()))


def test_a_torch_model_and_optimizer_resume(client, name):
    def start():
        model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5))
        model[1].weight = model[0].weight
        return model, torch.optim.AdamW(model.parameters())

    def step(model, optimizer):
        optimizer.zero_grad()
        model(torch.arange(5)).square().sum().backward()
        optimizer.step()
        return model[0].weight.tolist()

    model, optimizer = start()
    step(model, optimizer)
    client.save(name, {"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    assert client.info(name).tensors["model/1.weight"].alias_of == "model/0.weight"

    fresh, fresh_optimizer = start()
    state = {"model": dict(fresh.named_parameters()), "optimizer": fresh_optimizer.state_dict()}
    fresh_optimizer.load_state_dict(client.load(name, into=state, framework="torch")["optimizer"])
    assert step(fresh, fresh_optimizer) == step(model, optimizer)


def test_a_sparse_torch_tensor_is_refused(client, name):
    with pytest.raises(ws.InvalidArgumentError, match="'w'.*sparse"):
        client.save(name, {"w": torch.eye(2).to_sparse()})


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class TrainState:
    params: dict
    key: jax.Array


def test_jax_trees(client, name):
    state = TrainState({"w": jnp.arange(4, dtype=jnp.bfloat16)}, jax.random.key(3))
    client.save(name, {"state": state, "big": np.array([2**40])})
    loaded = client.load(name, framework="jax")
    assert isinstance(loaded["state"]["params"]["w"], jax.Array)
    assert loaded["big"][0] == 2**40

    blank = TrainState({"w": jnp.zeros(4, jnp.bfloat16)}, jax.random.key(0))
    restored = client.load(name, into={"state": blank})["state"]
    assert_same(restored.params["w"], state.params["w"])
    assert jax.random.uniform(restored.key) == jax.random.uniform(state.key)


def test_tensorflow_and_keras_variables(client, name):
    def start():
        layer = keras.layers.Dense(2)
        layer.build((None, 3))
        return {"dense": layer.weights, "v": tf.Variable(tf.random.normal([2], dtype=tf.bfloat16))}

    state, fresh = start(), start()
    client.save(name, state | {"text": tf.constant("é\0"), "words": tf.constant(["a", "bc"])})
    kernel = fresh["dense"][0]
    client.load(name, into=fresh)
    assert_same(kernel.numpy(), state["dense"][0].numpy())
    assert_same(fresh["v"].numpy(), state["v"].numpy())
    loaded = client.load(name, framework="tensorflow")
    assert loaded["text"].numpy() == "é\0".encode()
    assert loaded["words"].numpy().tolist() == [b"a", b"bc"]
