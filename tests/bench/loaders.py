"""Grain and PyTorch's DataLoader as peers. Their workers import this, so it loads no TensorFlow."""

import mmap
import struct
from functools import cached_property

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


class Records:
    """A TFRecord file as the random-access source that both ask for. It verifies nothing."""

    def __init__(self, path):
        self.path, self.starts = path, [0]
        data = path.read_bytes()
        while self.starts[-1] < len(data):
            self.starts.append(
                self.starts[-1] + 16 + struct.unpack_from("<Q", data, self.starts[-1])[0]
            )

    @cached_property
    def _data(self):
        with self.path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def __getstate__(self):
        return {"path": self.path, "starts": self.starts}

    def __len__(self):
        return len(self.starts) - 1

    def __getitem__(self, index):
        return self._data[self.starts[index] + 12 : self.starts[index + 1] - 4]


class BatchParser:
    """Parses Examples with protobuf, and pads their ids."""

    def __init__(self, example_type):
        self.files = [descriptor_pb2.FileDescriptorProto() for _ in range(2)]
        example = example_type.DESCRIPTOR.file
        for file, copy in zip((*example.dependencies, example), self.files, strict=True):
            file.CopyToProto(copy)

    @cached_property
    def _example_type(self):
        types = message_factory.GetMessages(self.files, descriptor_pool.DescriptorPool())
        return types["tensorflow.Example"]

    def __getstate__(self):
        return {"files": self.files}

    def __call__(self, records):
        rows = [self._example_type.FromString(record).features.feature for record in records]
        lists = [row["ids"].int64_list.value for row in rows]
        ids = np.zeros((len(rows), max(map(len, lists))), np.int64)
        for padded, values in zip(ids, lists, strict=True):
            padded[: len(values)] = values[:]
        return {"ids": ids, "label": np.array([row["label"].int64_list.value[0] for row in rows])}


def torch_loader(source, workers, **options):
    from torch.utils.data import DataLoader

    if workers:
        options |= {"persistent_workers": True, "multiprocessing_context": "spawn"}
    return DataLoader(source, num_workers=workers, **options)


def grain_loader(source, transform=lambda dataset: dataset):
    """Without reading threads, as Grain advises for data that is in memory."""
    import grain

    dataset = transform(grain.MapDataset.source(source))
    return dataset.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
