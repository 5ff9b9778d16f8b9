"""Whatever passes protobuf's limit of 2 GiB must stream."""

import itertools

import numpy as np

from support.stubs import AUTHORIZATION, channel_to

OVER_2_GIB = 2**31 + 2**20


def test_a_result_over_2_gib_leaves_the_server_small(own_server, own_client):
    old = np.random.default_rng(0).integers(0, 2**63, (2, 2**17))
    own_client.save("run", {"w": old})
    rows = np.arange(OVER_2_GIB // old[0].nbytes) % 2
    result = own_client.load_and_remap_matrix("run", "w", rows, allow_repeats=True)
    assert all(np.array_equal(result[i], old[row]) for i, row in enumerate(rows))
    own_client.save("big", {"w": result})
    assert np.array_equal(own_client.read("big", "w", -1), result[-1])
    assert own_server.peak_memory() < (128 << 20) + own_server.transfer_buffers


def test_maps_over_2_gib(own_client):
    old = np.arange(OVER_2_GIB // 8, dtype=np.int64)
    remapping, present = own_client.generate_vocab_remapping(old, [len(old) - 1, 3])
    assert (present, len(remapping), remapping[3], remapping[-1]) == (2, len(old), 1, 0)
    del old

    own_client.save("run", {"w": np.array([5, 6], np.uint8)})
    values = np.zeros(len(remapping) - 2, np.uint8)
    result = own_client.load_and_remap_matrix("run", "w", remapping, None, values)
    assert (np.count_nonzero(result), result[3], result[-1]) == (2, 6, 5)


def test_tokens_over_2_gib(own_client):
    long = b"x" * 2**20
    tokens = [*itertools.repeat(long, OVER_2_GIB // len(long)), b"last"]
    remapping, _ = own_client.generate_vocab_remapping(tokens, [b"last", long])
    assert remapping.tolist() == [1] * (len(tokens) - 1) + [0]


def test_initial_values_over_2_gib_leave_the_server_small(own_server, own_client, pb):
    width, count = 2**20, OVER_2_GIB // 2**20
    own_client.save("run", {"w": np.zeros((1, width), np.uint8)})
    message = pb.LoadAndRemapMatrixRequest
    requests = itertools.chain(
        [message(ref="run", old_tensor_name="w", row_remapping=[-1] * count)],
        (message(initializing_values=bytes([row % 251]) * width) for row in range(count)),
    )
    received = 0
    with channel_to(own_server) as channel:
        remap = pb.RemapServiceStub(channel).LoadAndRemapMatrix
        for part in itertools.islice(remap(requests, metadata=AUTHORIZATION), 1, None):
            frame = part.output_matrix
            assert frame.payload[0] == frame.offsets[0] // width % 251
            received += len(frame.payload)
    assert received == OVER_2_GIB
    assert own_server.peak_memory() < (128 << 20) + own_server.transfer_buffers
