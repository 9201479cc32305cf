"""From bytes to text. Libraries tell the encoding."""

import codecs
import json


def to_utf8(data: bytes) -> bytes:
    """UTF-16 and UTF-32 as UTF-8, with no byte-order mark. Any other bytes stay as they are."""
    encoding = json.detect_encoding(data)
    if encoding.startswith("utf-8"):
        return data.removeprefix(codecs.BOM_UTF8)
    return data.decode(encoding, "replace").encode()


def to_text(data: bytes) -> str:
    """Decode UTF-8, or the Windows-1252 that spreadsheets save."""
    if data.isascii():
        return data.decode()
    # Deferred, since its first use takes a third of a second and most files are ASCII.
    import chardet

    found = chardet.detect(data, include_encodings=("utf-8", "cp1252"), max_bytes=len(data))
    return data.decode(found["encoding"] or "utf-8", "replace")
