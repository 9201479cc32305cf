"""From bytes to text. Libraries tell the encoding."""

import json


def narrow(data: bytes) -> bytes:
    """UTF-16 and UTF-32 as UTF-8, with no byte-order mark. Any other bytes stay as they are."""
    # Undecodable bytes are carried through, so that a damaged line harms no other.
    encoding = json.detect_encoding(data)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    return data.decode(encoding, errors).encode(errors=errors)


def to_text(data: bytes) -> str:
    """Decode UTF-8, or the Windows-1252 that spreadsheets save."""
    if data.isascii():
        return data.decode()
    import chardet

    found = chardet.detect(data, include_encodings=("utf-8", "cp1252"), max_bytes=len(data))
    return data.decode(found["encoding"] or "utf-8", "replace")
