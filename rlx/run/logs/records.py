"""The framing of an event. TensorBoard's own writer takes a checksum byte by byte in Python, which is slow."""

import struct
from functools import cache

import numpy as np

from rlx.core.types import Array

_BLOCK = 256
_ALL = 0xFFFFFFFF
_POLYNOMIAL = 0x82F63B78  # Of CRC-32C.
_PLACES = 256 * np.arange(_BLOCK)[::-1]


def record(data: bytes) -> bytes:
    return _header(len(data)) + data + _checksum(data)


@cache
def _header(length: int) -> bytes:
    return (packed := struct.pack("<Q", length)) + _checksum(packed)


def _checksum(data: bytes) -> bytes:
    """A CRC is linear, so a block's is the XOR of what each of its bytes gives in its place."""
    crc, shares = _ALL, _shares()
    for start in range(0, len(data), _BLOCK):
        block = data[start : start + _BLOCK]
        head = block[:4]
        mixed = (int.from_bytes(head, "little") ^ crc).to_bytes(4, "little")[: len(head)] + block[4:]
        found = shares.take(_PLACES[-len(block) :] + np.frombuffer(mixed, np.uint8))
        crc = crc >> 8 * len(head) ^ int(np.bitwise_xor.reduce(found))
    crc ^= _ALL
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & _ALL)


@cache
def _shares() -> Array:
    """At 256 n + b, the CRC of the byte b followed by n zeros."""
    rows = [np.arange(256)]
    for _ in range(8):
        rows[0] = rows[0] >> 1 ^ (rows[0] & 1) * _POLYNOMIAL
    while len(rows) < _BLOCK:
        rows.append(rows[-1] >> 8 ^ rows[0][rows[-1] & 255])
    return np.concatenate(rows)
