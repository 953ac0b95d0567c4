"""A check of a version 5 MATLAB file's tags before SciPy reads it.

SciPy trusts them: a wrong type or deep nesting crashes the interpreter, and it sets no limit
on what it unpacks.
"""

import math
import struct
import zlib
from pathlib import Path

from rfprint.io.guards import MAX_NESTING, require_loadable, require_within

_INTEGER_TYPES = {1, 2, 3, 4, 5, 6, 12, 13}
_PLAIN_TYPES = _INTEGER_TYPES | {7, 9, 16, 17, 18}
_MATRIX, _COMPRESSED = 14, 15
_CHAR, _SPARSE, _OPAQUE = 4, 5, 17
_NUMERIC_CLASSES = range(6, 16)
_COMPLEX_FLAG = 0x800
_HEADER_BYTES = 128


def check_layout(path: Path) -> bool:
    """Refuse a file with impossible tags or past a limit. Returns whether it stores integers."""
    content = memoryview(path.read_bytes())  # as SciPy is about to load it whole
    order = "<" if bytes(content[:_HEADER_BYTES][-2:]) == b"IM" else ">"
    rest, unpacked, has_integers = content[_HEADER_BYTES:], 0, False
    while rest:
        kind, size = struct.unpack_from(order + "II", rest)
        body, rest = rest[8 : 8 + size], rest[8 + size :]
        if compressed := kind == _COMPRESSED:
            kind, size = struct.unpack(order + "II", zlib.decompressobj().decompress(body, 8))
        unpacked += size
        require_loadable(path, unpacked)
        if compressed:
            body = memoryview(zlib.decompressobj().decompress(body, 8 + size))[8:]
        if len(body) < size:
            raise EOFError("it is truncated")
        _expect(kind == _MATRIX)
        has_integers |= _check_matrix(path, order, body, depth=0)
    return has_integers


def _check_matrix(path: Path, order: str, matrix: memoryview, *, depth: int) -> bool:
    require_within(path, "or more nested levels", depth, MAX_NESTING, "flatten it")
    if not matrix:
        return False
    (flags,) = struct.unpack_from(order + "8xI4x", matrix)
    array_class, rest = flags & 0xFF, matrix[16:]
    kinds: list[int] = []
    cells, has_integers = 1, False
    while rest:
        kind, length = struct.unpack_from(order + "II", rest)
        body, stored = rest[8 : 8 + length], -(-length // 8) * 8
        if kind >> 16:  # up to four bytes share the tag
            kind, length, stored, body = kind & 0xFFFF, kind >> 16, 0, rest[4:8]
            _expect(kind != _MATRIX)
        _expect((kind in _PLAIN_TYPES or kind == _MATRIX) and length <= len(body))
        if kind == _MATRIX:
            has_integers |= _check_matrix(path, order, body, depth=depth + 1)
            stored = length
        if not kinds and array_class != _OPAQUE:
            cells = math.prod(struct.unpack_from(f"{order}{length // 4}I", body))
        kinds.append(kind)
        rest = rest[8 + stored :]
    _expect(array_class == _SPARSE or cells <= len(matrix))
    parts, numeric = 1 + bool(flags & _COMPLEX_FLAG), array_class in _NUMERIC_CLASSES
    if numeric or array_class in (_CHAR, _SPARSE):
        values = {_CHAR: 1, _SPARSE: 2 + parts}.get(array_class, parts)
        _expect(len(kinds) == 2 + values and _MATRIX not in kinds)
    return has_integers or (numeric and cells > 1 and kinds[2] in _INTEGER_TYPES)


def _expect(condition: bool) -> None:
    if not condition:
        raise ValueError("a variable's tags are inconsistent")
