"""A FlatBuffers table, read and changed without its schema."""

import struct
from collections.abc import Iterator


class Table:
    """Reading past the end raises struct.error."""

    def __init__(self, data: bytearray, reference: int) -> None:
        self.data = data
        self.start = self._follow(reference)
        self.vtable = self.start - self._read("i", self.start)

    def _read(self, kind: str, position: int) -> int:
        if position < 0:
            raise struct.error("before the start")
        value: int = struct.unpack_from(f"<{kind}", self.data, position)[0]
        return value

    def _follow(self, reference: int) -> int:
        return reference + self._read("I", reference)

    def offset(self, field: int) -> int:
        """From the table's start, or 0 if the field is absent."""
        entry = 4 + 2 * field
        return self._read("H", self.vtable + entry) if entry < self._read("H", self.vtable) else 0

    def number(self, field: int, kind: str) -> int:
        return self._read(kind, self.start + self.offset(field)) if self.offset(field) else 0

    def set_number(self, field: int, kind: str, value: int) -> None:
        struct.pack_into(f"<{kind}", self.data, self.start + self.offset(field), value)

    def _vector(self, field: int) -> tuple[int, int]:
        """The first element's position, and the count."""
        if not self.offset(field):
            return 0, 0
        start = self._follow(self.start + self.offset(field))
        return start + 4, self._read("I", start)

    def text(self, field: int) -> str:
        start, length = self._vector(field)
        text: bytes = struct.unpack_from(f"{length}s", self.data, start)[0]
        return text.decode(errors="replace")

    def texts(self, field: int) -> list[bytes]:
        start, count = self._vector(field)
        places = (self._follow(start + 4 * i) for i in range(count))
        return [bytes(self.data[at + 4 : at + 4 + self._read("I", at)]) for at in places]

    def numbers(self, field: int) -> list[int]:
        start, count = self._vector(field)
        return list(struct.unpack_from(f"<{count}i", self.data, start))

    def set_numbers(self, field: int, values: list[int]) -> None:
        """No more than it has."""
        if self.offset(field):
            start, _ = self._vector(field)
            struct.pack_into(f"<I{len(values)}i", self.data, start - 4, len(values), *values)

    def set_tables(self, field: int, tables: list["Table"]) -> None:
        start, _ = self._vector(field)
        self.set_numbers(field, [table.start - start - 4 * i for i, table in enumerate(tables)])

    def table(self, field: int) -> "Table":
        return Table(self.data, self.start + self.offset(field))

    def tables(self, field: int) -> Iterator["Table"]:
        start, count = self._vector(field)
        return (Table(self.data, start + 4 * i) for i in range(count))

    def restate(self, name: str, name_field: int, second_field: int) -> None:
        """Leaves two fields, the first with new text. What is new goes to the end of the file."""
        self.data += bytes(-len(self.data) % 4)
        self.set_number(name_field, "I", len(self.data) - self.start - self.offset(name_field))
        self.data += struct.pack(f"<I{len(name) // 4 * 4 + 4}s", len(name), name.encode())
        size = self._read("H", self.vtable + 2)
        vtable = struct.pack("<4H", 8, size, self.offset(name_field), self.offset(second_field))
        self.vtable = len(self.data)
        self.data += vtable
        struct.pack_into("<i", self.data, self.start, self.start - self.vtable)
