"""Graphs from a stock gRPC client, sound and malformed."""

import collections
import random

import grpc
import numpy as np
import pytest

import warmstore as ws
from support.pipelines import random_pipeline
from support.stubs import AUTHORIZATION, channel_to
from warmstore._data.graph import Serialized

EXTREMES = [0, 1, -1, 2, 3, -2, 33, 2**31, 2**62, 2**63 - 1, -(2**63)]


@pytest.fixture
def iterate(pb, own_server):
    """Gives the first few responses to a serialized graph."""
    with channel_to(own_server) as channel:

        def first_responses(graph, timeout=30):
            requests = iter([pb.IterateRequest(pipeline=graph)])
            call = pb.DatasetServiceStub(channel).Iterate(requests, timeout, AUTHORIZATION)
            responses = [response for _, response in zip(range(20), call, strict=False)]
            call.cancel()
            return responses

        yield first_responses


def node(pb, op, *inputs, **attributes):
    settings = {name: pb.Attribute(ints=[value]) for name, value in attributes.items()}
    return pb.Node(op=op, inputs=inputs, attributes=settings)


def test_the_manuals_graph(pb, iterate):
    square = pb.Function(num_arguments=1, nodes=[node(pb, "multiply", 0, 0)], results=[1])
    nodes = [
        *(node(pb, "literal", value=value) for value in (0, 4, 1)),
        node(pb, "range", 0, 1, 2, dtype=pb.DTYPE_INT64),
        pb.Node(op="map", inputs=[3], functions=[square]),
        node(pb, "batch", 4, 1),
    ]
    responses = iterate(pb.Function(nodes=nodes, results=[5]).SerializeToString())
    assert responses[0].description.cardinality == 1
    place = next(i for i, response in enumerate(responses) if response.num_elements)
    assert list(responses[place].layout) == [32, 1, 4]
    payload = responses[place + 1].frame.payload
    assert np.frombuffer(payload, np.int64).tolist() == [0, 1, 4, 9]


def test_malformed_graphs_are_refused(pb, iterate):
    for graph, message in [
        (pb.Function(), "returns one dataset"),
        (pb.Function(results=[0]), "no value 0"),
        (pb.Function(nodes=[node(pb, "absent")]), "no such op"),
        (pb.Function(nodes=[node(pb, "add", 0, 0)]), "no value 0"),
        (pb.Function(nodes=[node(pb, "constant", dtype=pb.DTYPE_INT64, size=8)]), "past the end"),
    ]:
        with pytest.raises(grpc.RpcError, match=message):
            iterate(graph.SerializeToString())
    with pytest.raises(grpc.RpcError, match="not a valid Function"):
        iterate(b"\x1a\x7f")


def graphs_to_spoil(tmp_path):
    (tmp_path / "lines").write_text('{"i": [1, 2]}\n' * 3)
    record = b"\n\x0d\n\x0b\n\x01i\x12\x06\x1a\x04\n\x02\x07\x08"
    features = [
        ws.FixedLenFeature([2], "int64", [0, 0]),
        ws.FixedLenSequenceFeature([1], "int64", True, 5),
        ws.VarLenFeature("int64"),
        ws.RaggedFeature("int64"),
    ]
    records = ws.Dataset.from_tensors([record] * 3)
    text = ws.Dataset.from_tensors(["1 2", "3 4"])
    pairs = ws.Dataset.from_tensor_slices((np.ones((4, 2, 3)), np.eye(2)[[0, 1, 1, 0]]))
    datasets = [
        *(records.map(lambda r, f=f: ws.parse_example(r, {"i": f})).unbatch() for f in features),
        *(ws.Dataset.json_lines("lines", {"i": f}).global_shuffle().batch(2) for f in features),
        ws.Dataset.token_file("lines", 3, "uint16", 2).pack(5),
        ws.Dataset.fixed_length_records("lines", 4, 1, 1).map(lambda r: ws.decode_raw(r, "int16")),
        text.map(lambda s: ws.to_dense(ws.to_number(ws.split(s + " 5")), 1)),
        text.map(lambda s: ws.RaggedTensor(ws.split(s), [0, 2])).batch(2).unbatch(),
        pairs.batch(2).with_weights({0: 1, 1: 2}, lambda x, y: ws.argmax(x, 1)),
        pairs.padded_batch(2, ([3, None], [4]), 1).map(lambda x, y: x[..., None, ::-1] ** 2),
    ]
    return [Serialized(ds).graph for ds in [*datasets * 3, *map(random_pipeline, range(60))]]


def nodes_in(function):
    return [
        n for own in function.nodes for n in (own, *(x for f in own.functions for x in nodes_in(f)))
    ]


def spoil(draw, graph, other):
    """Changes one input, attribute, function or op of one node."""
    target, donor = draw.choice(nodes_in(graph)), draw.choice(nodes_in(other))
    lists = [target.inputs, *(target.attributes[key].ints for key in sorted(target.attributes))]
    lists += [numbers for f in target.functions for numbers in (f.results, f.captures)]
    numbers, how = draw.choice(lists), draw.random()
    is_attribute = any(numbers is attribute.ints for attribute in target.attributes.values())
    value = draw.choice(EXTREMES) if is_attribute and draw.random() < 0.5 else draw.randrange(12)
    if how < 0.2:
        target.op = donor.op
    elif how < 0.3 or not numbers:
        numbers.append(value)
    elif how < 0.4:
        numbers.pop()
    else:
        numbers[draw.randrange(len(numbers))] = value


def test_no_spoilt_graph_hurts_the_server(pb, iterate, own_server, tmp_path):
    draw, graphs = random.Random(1), graphs_to_spoil(tmp_path)
    outcomes = collections.Counter()
    for _ in range(1500):
        graph, other = (pb.Function.FromString(draw.choice(graphs)) for _ in range(2))
        for _ in range(draw.randint(1, 2)):
            spoil(draw, graph, other)
        try:
            iterate(graph.SerializeToString(), timeout=0.2)  # Some now run for ever.
            outcomes["OK"] += 1
        except grpc.RpcError as error:
            outcomes[error.code().name] += 1
        assert own_server.process.poll() is None, graph
    assert not outcomes.keys() & {"INTERNAL", "UNAVAILABLE", "UNKNOWN"}
    assert min(outcomes["OK"], outcomes["INVALID_ARGUMENT"]) > 100
    assert own_server.stop() == 0
