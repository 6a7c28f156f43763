"""Turns files into source text, and text into the bytes that NVIDIA's compilers take."""

from __future__ import annotations

import os
from contextlib import suppress

from .._native.platform import decode_message, encode_path

MOST_CHARACTERS = 2**30


def check_length(length: int, name: object) -> None:
    if length > MOST_CHARACTERS:
        raise ValueError(f"{name} is longer than the limit for source code, {MOST_CHARACTERS:,} characters")


def read_source(path: str | os.PathLike[str]) -> str:
    """Returns a UTF-8 file's text, without a byte-order mark and with Unix line ends.

    Bytes that are not UTF-8, such as Latin-1 accents, reach the compiler as they are.

    Raises:
        OSError: The file cannot be read.
        ValueError: It is too long.
    """
    check_length(os.path.getsize(path), path)
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        return file.read()


def encode(text: str | bytes) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def decode(text: str | bytes) -> str:
    return text if isinstance(text, str) else text.decode(errors="surrogateescape")


def line_directive(number: int, path: str) -> bytes:
    """Returns the line that makes the next one this line of this file, for messages and debuggers."""
    encoded = encode(path)
    with suppress(ValueError):  # A name that cannot be encoded matters only to a debugger.
        encoded = encode_path(path)
    quoted = b"".join(b"\\%03o" % byte if byte in b'"\\\n' else b"%c" % byte for byte in encoded)
    return b'#line %d "%s"\n' % (number, quoted)


def decode_log(log: bytes | bytearray) -> str:
    """Returns a compiler's zero-terminated log as text that can be printed."""
    return decode_message(log.partition(b"\0")[0])
