"""A request's record as the bytes that the store keeps: compressed MessagePack."""

import zlib

import msgspec

from library_of_context.core.paging.layout import Request

_decode = msgspec.msgpack.Decoder(Request).decode


def encode_request(request: Request) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(request), level=1)


def decode_request(record: bytes) -> Request:
    return _decode(zlib.decompress(record))
