"""Iterator states, read and written as docs/format.md specifies them."""

import dataclasses
import struct

from google.protobuf import empty_pb2, unknown_fields

_POSITION = struct.Struct("<QQII")


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def with_masked_crc(data):
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@dataclasses.dataclass
class State:
    snapshot: bytes
    deal_id: int
    steps: int
    rank: int
    has_ended: int

    @classmethod
    def parse(cls, state):
        return cls(state[:-32], *_POSITION.unpack(state[-32:-8]))

    def encode(self):
        position = _POSITION.pack(self.deal_id, self.steps, self.rank, self.has_ended)
        return self.snapshot + with_masked_crc(position + struct.pack("<I", crc32c(self.snapshot)))

    @property
    def head(self):
        return self.snapshot[16 : 16 + struct.unpack_from("<I", self.snapshot, 12)[0]]

    @property
    def archive(self):
        return self.snapshot[16 + len(self.head) :]

    @property
    def snapshot_step(self):
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(self.head))
        return next((field.data for field in fields if field.field_number == 2), 0)
