"""A stock gRPC client, generated from proto/ as any user would."""

import importlib
import sys
from types import SimpleNamespace

import grpc
from grpc_tools import protoc

from .server import ROOT, TOKEN

AUTHORIZATION = [("authorization", f"Bearer {TOKEN}")]


def generate(folder):
    files = sorted((ROOT / "proto").glob("*.proto"))
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    assert protoc.main(["protoc", f"-I{ROOT / 'proto'}", *outputs, *map(str, files)]) == 0
    sys.path.insert(0, str(folder))
    names = {}
    for file in files:
        for suffix in ("_pb2", "_pb2_grpc"):
            names |= vars(importlib.import_module(file.stem + suffix))
    return SimpleNamespace(**names)


def channel_to(server):
    return grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)])


def assemble(frames, size):
    """Places the runs of frames that all belong to one result."""
    result = bytearray(size)
    for frame in frames:
        done = 0
        for run, offset in enumerate(frame.offsets):
            length = frame.lengths[run if len(frame.lengths) > 1 else 0]
            result[offset : offset + length] = frame.payload[done : done + length]
            done += length
    return result
