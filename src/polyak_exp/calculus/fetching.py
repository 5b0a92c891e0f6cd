"""Code that brings rows to a pass: in order from tiles, or by their numbers from a matrix."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from polyak_exp.calculus.instructions import FLOAT, INDEX, WORD, Writer

AHEAD = 2048  # bytes past the next group, at which tiles are asked for
ROWS_AHEAD = 24  # places in the order, at which scattered rows are
LINE = 64  # bytes
LINES = 6  # of a scattered row; the CPU sees by itself that the rest will follow


class InOrder:
    def __init__(self, writer: Writer, columns: int) -> None:
        self.writer, self.builder, self.columns = writer, writer.builder, columns
        self.start = self.builder.inttoptr(writer.rows, FLOAT.as_pointer())

    def _row(self, number: Any) -> Any:
        return self.builder.gep(self.start, [self.builder.mul(number, WORD(self.columns))])

    def first_tile(self) -> Callable[[int], Any]:
        """From a column's number to its vector."""
        tile = self.tiles(WORD(0), 1)[0]
        return lambda column: self.builder.load(self.builder.gep(tile, [WORD(column)]), align=8)

    def tiles(self, place: Any, count: int) -> tuple[Any, list[tuple[Any, int]]]:
        """That many, from this row on; and the addresses and offsets of the memory to ask for meanwhile."""
        first, size = self._row(place), 8 * self.columns * self.writer.lanes * count
        offsets = range(AHEAD + size, AHEAD + 2 * size - LINE + 1, LINE) if count > 1 else ()
        return self.builder.bitcast(first, self.writer.vector.as_pointer()), [(first, offset) for offset in offsets]


class ByNumber(InOrder):
    def __init__(self, writer: Writer, columns: int) -> None:
        super().__init__(writer, columns)
        self._numbers = self.builder.inttoptr(writer.requested("rows"), WORD.as_pointer())
        self._last = self.builder.sub(writer.requested("known"), WORD(1))

    def _chosen(self, place: Any, further: int) -> Any:
        """Past the known numbers, the last row stands in."""
        place = self.writer.least(self.builder.add(place, WORD(further)), self._last)
        return self._row(self.builder.load(self.builder.gep(self._numbers, [place])))

    def _ask_ahead_of(self, place: Any, further: int) -> None:
        row, last = self._chosen(place, further + ROWS_AHEAD), min(8 * (self.columns - 1), LINES * LINE)
        for offset in [*range(0, last, LINE), last]:
            self.writer.prefetch(row, offset)

    def first_tile(self) -> Callable[[int], Any]:
        """Its one row is in every lane. As scalars, a choice between two values could become a branch."""
        self._ask_ahead_of(WORD(0), 0)
        row = self._chosen(WORD(0), 0)
        return lambda column: self.writer.spread(self.builder.load(self.builder.gep(row, [WORD(column)])))

    def tiles(self, place: Any, count: int) -> tuple[Any, list[tuple[Any, int]]]:
        writer, builder, lanes = self.writer, self.builder, self.writer.lanes
        with builder.goto_entry_block():
            room = builder.alloca(writer.vector, count * self.columns)
        for tile in range(count):
            rows = [self._chosen(place, tile * lanes + lane) for lane in range(lanes)]
            for lane in range(lanes):
                self._ask_ahead_of(place, tile * lanes + lane)
            (column,) = variables = writer.loop([WORD(0)])
            cells = writer.vector(ir.Undefined)
            for lane, row in enumerate(rows):
                cells = builder.insert_element(cells, builder.load(builder.gep(row, [column])), INDEX(lane))
            builder.store(cells, builder.gep(room, [builder.add(column, WORD(tile * self.columns))]))
            following = builder.add(column, WORD(1))
            writer.repeat_while(builder.icmp_signed("<", following, WORD(self.columns)), variables, [following])
        return room, []
