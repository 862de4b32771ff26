"""Pictures of several 16-bit channels, which Pillow cannot write."""

import struct
import zlib

import numpy as np


def deep_png(channels):
    height, width, count = channels.shape
    header = struct.pack(">IIBBxxx", width, height, 16, {2: 4, 3: 2, 4: 6}[count])
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in channels)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def deep_tiff(grey, order="<", deflate=False, planar=False, alpha=None):
    """As red, green and blue, or as grey with `alpha`. In planes, the grey is its own alpha."""
    channels = [grey] * 3 if alpha is None else [grey, alpha]
    pixels = np.stack(channels, axis=0 if planar else 2).astype(f"{order}u2")
    strip = (pixels[0] if planar else pixels).tobytes()
    strip = zlib.compress(strip) if deflate else strip
    strip += bytes(len(strip) % 2)
    # After the header come three offsets and three lengths, since the planes share one strip.
    lists = struct.pack(f"{order}6I", *[32] * 3, *[len(strip)] * 3)
    tags = {256: grey.shape[1], 257: len(grey), 258: 16, 259: 8 if deflate else 1, 262: 2}
    tags |= {273: 32, 277: len(channels), 278: len(grey), 279: len(strip), 284: 2 if planar else 1}
    tags |= {} if alpha is None else {262: 1, 338: 2}
    listed = {273: 8, 279: 20} if planar else {}
    entries = b"".join(
        struct.pack(
            f"{order}HHII", tag, 4, len(channels) if tag in listed else 1, listed.get(tag, value)
        )
        for tag, value in tags.items()
    )
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 32 + len(strip))
    return start + lists + strip + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)
