"""Writes the OLE2 container that ZEISS uses. No library does, and one level of folders is enough."""

import struct

END, FREE, TABLE = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD


def write_compound(path, folders):
    """Every stream must be under 4096 bytes, so that all live in the mini stream."""
    mini, mini_table, entries = b"", [], []
    for number, (folder, streams) in enumerate(folders.items(), 1):
        after = len(entries) + len(streams) + 2 if number < len(folders) else FREE
        entries.append(entry(folder, 1, after, len(entries) + 2))
        for index, (name, content) in enumerate(streams.items(), 1):
            after = len(entries) + 2 if index < len(streams) else FREE
            entries.append(entry(name, 2, after, FREE, len(mini_table), len(content)))
            mini += padded(content, 64)
            mini_table += [*range(len(mini_table) + 1, len(mini) // 64), END]
    parts = [mini, numbers(mini_table), b"".join([entry("Root Entry", 5, FREE, 1, 1, len(mini)), *entries])]
    table, starts = [TABLE], []
    for part in parts:
        starts.append(len(table))
        table += [*range(len(table) + 1, len(table) + len(padded(part, 512)) // 512), END]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(16) + struct.pack("<5H6x", 62, 3, 0xFFFE, 9, 6)
    header += struct.pack("<9I", 0, 1, starts[2], 0, 4096, starts[1], starts[2] - starts[1], END, 0)
    path.write_bytes(
        header + numbers([0])[:436] + numbers(table) + b"".join(padded(part, 512) for part in parts)
    )


def entry(name, kind, sibling, child, start=0, size=0):
    fields = (2 * len(name) + 2, kind, 1, FREE, sibling, child, start, size)
    return name.encode("utf-16-le").ljust(64, b"\0") + struct.pack("<H2B3I36xIQ", *fields)


def numbers(values):
    return padded(struct.pack(f"<{len(values)}I", *values), 512, b"\xff")


def padded(content, multiple, filler=b"\0"):
    return content + filler * (-len(content) % multiple)
