"""The wire format of `tf.train.Example`.

It is written here, because protobuf promises no stable bytes, copies each image twice, and would not say
where in the record the image lies. It is parsed here, so that looking at records needs no protobuf.
"""

import functools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from imagerecords.dataset.features import STANDARD, Feature, FeatureType

# The tags of length-delimited fields 1, 2 and 3.
_FIRST, _SECOND, _THIRD = b"\x0a", b"\x12", b"\x1a"
_ONE_BYTE = [bytes([number]) for number in range(0x80)]


def _varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return _ONE_BYTE[number]
    if 0x4000 <= number < 0x200000:  # The length of most images.
        return bytes((number & 0x7F | 0x80, number >> 7 & 0x7F | 0x80, number >> 14))
    number &= 2**64 - 1
    groups = bytearray()
    while number >= 0x80:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    groups.append(number)
    return bytes(groups)


def _field(tag: bytes, content: bytes) -> bytes:
    return tag + _varint(len(content)) + content


@functools.lru_cache(maxsize=1024)
def _key(key: str) -> bytes:
    """Returns the start of an entry: its key, and the tag of its value."""
    return _field(_FIRST, key.encode()) + _SECOND


def _entry(key: str, value: bytes) -> bytes:
    return _field(_FIRST, _field(_key(key), value))


def encode_feature(feature: Feature, values: Sequence[Any]) -> bytes:
    """Encodes one entry of the feature map."""
    if feature.type == "bytes":
        strings = [_field(_FIRST, each if isinstance(each, bytes) else each.encode()) for each in values]
        return _entry(feature.key, _field(_FIRST, b"".join(strings)))
    if feature.type == "float":
        tag, packed = _SECOND, struct.pack(f"<{len(values)}f", *values)
    else:
        tag, packed = _THIRD, b"".join(map(_varint, values))
    return _entry(feature.key, _field(tag, _field(_FIRST, packed) if packed else b""))


def encode_example(entries: Sequence[bytes]) -> bytes:
    return _field(_FIRST, b"".join(entries))


def bare_record(image: bytes, height: int, width: int) -> bytes:
    """Returns an Example of a stored image and its size alone, under the standard keys."""
    values = {"image": image, "height": height, "width": width}
    return encode_example([encode_feature(STANDARD[role], [value]) for role, value in values.items()])


def example_head(image_key: str, image_length: int, rest_length: int) -> bytes:
    """Returns the bytes before the image, in an Example that holds the image first."""
    head = b""
    # From the inside out: the value, its list, the feature beside its key, and the entry of the map.
    for before in (_FIRST, _FIRST, _key(image_key), _FIRST):
        head = before + _varint(len(head) + image_length) + head
    return _FIRST + _varint(len(head) + image_length + rest_length) + head


_VARINT, _EIGHT_BYTES, _DELIMITED, _FOUR_BYTES = 0, 1, 2, 5
_FIXED_BYTES = {_EIGHT_BYTES: 8, _FOUR_BYTES: 4}
_KEY, _VALUE = _FIRST[0], _SECOND[0]
_TYPES: dict[int, FeatureType] = {_FIRST[0]: "bytes", _SECOND[0]: "float", _THIRD[0]: "int64"}
_SHORT_ENTRY = 64


class Values(NamedTuple):
    type: FeatureType
    values: list[Any]


Example = dict[str, Values]


def parse_example(record: bytes) -> Example:
    """Returns the features that have a type, by key. Raises a ValueError if this is no Example."""
    example: Example = {}
    for features in _parts(record, 1):
        for entry in _parts(features, 1):
            key, values = (_recurring_entry if len(entry) < _SHORT_ENTRY else _parse_entry)(entry)
            if values:
                example[key] = Values(values.type, values.values.copy())
            else:
                example.pop(key, None)
    return example


def feature_lists(record: bytes) -> list[str]:
    """Returns the keys of a SequenceExample's lists. Its context is what `parse_example` gives."""
    return [
        [b"", *_parts(entry, 1)][-1].decode() for lists in _parts(record, 2) for entry in _parts(lists, 1)
    ]


def _parse_entry(entry: bytes) -> tuple[str, Values | None]:
    """Parses a feature. As in protobuf, lists of one type add up, and one of another type replaces them."""
    key, found = b"", None
    for tag, part in _fields(entry):
        if tag == _KEY:
            key = part
        for kind_tag, content in _fields(part) if tag == _VALUE else ():
            if kind := _TYPES.get(kind_tag):
                if found is None or found.type != kind:
                    found = Values(kind, [])
                found.values.extend(_values(kind, content))
    return key.decode(), found


# Sizes, formats and labels repeat from record to record, and are most of a small one's features.
_recurring_entry = functools.lru_cache(maxsize=4096)(_parse_entry)


def _values(kind: FeatureType, content: bytes) -> list[Any]:
    if kind == "bytes":
        return _parts(content, 1)
    # Joined, numbers that come one to a field look like packed ones.
    tags = (_KEY, 1 << 3 | (_FOUR_BYTES if kind == "float" else _VARINT))
    packed = b"".join([part for tag, part in _fields(content) if tag in tags])
    if kind == "float":
        if len(packed) % 4:
            raise ValueError("a float is cut short")
        return list(struct.unpack(f"<{len(packed) // 4}f", packed))
    numbers, place = [], 0
    while place < len(packed):
        number, place = _read_varint(packed, place)
        numbers.append(number - (number >> 63 << 64))
    return numbers


def _parts(message: bytes, number: int) -> list[bytes]:
    wanted = number << 3 | _DELIMITED
    return [part for tag, part in _fields(message) if tag == wanted]


def _fields(message: bytes) -> list[tuple[int, bytes]]:
    """Returns the tag and the content of each field. A tag is the field's number, and its wire type."""
    fields, end, size = [], 0, len(message)
    while end < size:
        tag, start = message[end], end + 1
        if tag >= 0x80:
            tag, start = _read_varint(message, end)
        if (wire := tag & 7) == _DELIMITED:
            if start < size and (length := message[start]) < 0x80:
                start += 1
            else:
                length, start = _read_varint(message, start)
            end = start + length
        elif wire == _VARINT:
            _, end = _read_varint(message, start)
        elif wire in _FIXED_BYTES:
            end = start + _FIXED_BYTES[wire]
        else:
            raise ValueError("a field is of an unknown kind")
        fields.append((tag, message[start:end]))
    if end > size:
        raise ValueError("a field is cut short")
    return fields


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    """Returns the number, and the place after it."""
    number = shift = 0
    for byte in data[start : start + 10]:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return number & 2**64 - 1, start + shift // 7
    raise ValueError("a number is cut short")
