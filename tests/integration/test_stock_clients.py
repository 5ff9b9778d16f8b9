"""grpcio, with stubs generated from proto/ and its default limits."""

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support.arrays import assert_same, random_array
from support.stubs import AUTHORIZATION, assemble, channel_to


@pytest.fixture
def channel(server):
    with channel_to(server) as opened:
        yield opened


def test_save_show_and_read(pb, channel, name, rng):
    array = random_array(rng, (3000, 1000))
    contents = array.tobytes()
    first = pb.SaveRequest(name=name)
    first.tensors.add(info=pb.TensorInfo(name="w", dtype=pb.DTYPE_FLOAT32, shape=array.shape))
    parts = [
        pb.SaveRequest(frame=pb.Frame(payload=contents[start : start + 1_000_003]))
        for start in range(0, len(contents), 1_000_003)
    ]
    bundles = pb.BundleServiceStub(channel)
    saved = bundles.Save(iter([first, *parts, pb.SaveRequest(commit=True)]), metadata=AUTHORIZATION)
    assert (saved.version.step, saved.version.byte_size) == (0, array.nbytes)

    (shown,) = bundles.Show(pb.ShowRequest(ref=name), metadata=AUTHORIZATION)
    assert list(shown.tensors[0].shape) == [3000, 1000]
    request = pb.ReadRequest(ref=name, selections=[pb.Selection(name="w")])
    frames = (part.frame for part in bundles.Read(iter([request]), metadata=AUTHORIZATION))
    assert assemble(frames, array.nbytes) == contents


def test_a_repeated_save_is_harmless(pb, channel, client, name):
    request = pb.SaveRequest(name=name, version_id=name.encode().ljust(16), commit=True)
    save = pb.BundleServiceStub(channel).Save
    assert save(iter([request]), metadata=AUTHORIZATION) == save(
        iter([request]), metadata=AUTHORIZATION
    )
    assert len(client.list(name)) == 1


def test_both_ops(pb, channel, client, name, rng):
    remap = pb.RemapServiceStub(channel)
    request = pb.GenerateVocabRemappingRequest(
        new_vocab=pb.Vocabulary(tokens=[b"c", b"x", b"a"]),
        old_vocab=pb.Vocabulary(tokens=[b"a", b"b", b"c"]),
    )
    (response,) = remap.GenerateVocabRemapping(iter([request]), metadata=AUTHORIZATION)
    assert (list(response.remapping), response.num_present) == ([2, -1, 0], 2)

    old, values = random_array(rng, (3, 600_000)), random_array(rng, (600_000,))
    client.save(name, {"w": old})
    message = pb.LoadAndRemapMatrixRequest
    requests = [
        message(ref=name, old_tensor_name="w", row_remapping=response.remapping),
        message(initializing_values=values.tobytes()[:1001]),
        message(initializing_values=values.tobytes()[1001:]),
    ]
    header, *parts = remap.LoadAndRemapMatrix(iter(requests), metadata=AUTHORIZATION)
    result = np.frombuffer(assemble((part.output_matrix for part in parts), old.nbytes), np.float32)
    assert_same(result.reshape(header.output.shape), np.stack([old[2], values, old[0]]))


def test_every_method_needs_the_token(pb, channel):
    pool = pb.SaveRequest.DESCRIPTOR.file.pool
    names = [key.removesuffix("Stub") for key in vars(pb) if key.endswith("ServiceStub")]
    services = [pool.FindServiceByName(f"warmstore.v1.{name}") for name in names]
    paths = [f"/{s.full_name}/{method.name}" for s in services for method in s.methods]
    assert "/warmstore.v1.RemapService/LoadAndRemapMatrix" in paths
    for path in paths:
        with pytest.raises(grpc.RpcError) as caught:
            list(channel.stream_stream(path)(iter([b""])))
        assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_health_needs_no_token(channel):
    for service in ("", "warmstore.v1.RemapService"):
        request = health_pb2.HealthCheckRequest(service=service)
        response = health_pb2_grpc.HealthStub(channel).Check(request)
        assert response.status == response.SERVING
