"""A graph as one pass over tiles of shape (columns, lanes).

The vectors are explicit, because LLVM's loop vectorizer gives up on a loop with many sums.
"""

from typing import Any

from llvmlite import ir

from polyak_exp.calculus.fetching import ByNumber, InOrder
from polyak_exp.calculus.graph import BEFORE, ROW, Node, column, in_order
from polyak_exp.calculus.instructions import FLOAT, FUSED, WORD, Writer
from polyak_exp.calculus.lowering import log_of_product

ENTRY = "entry"
GROUP = 4  # tiles that are worked on side by side, so that one's chain of operations runs while another's waits
WIDE = 16  # columns, past which a smaller group is faster
STEPS = 32  # groups in a block. Sums start afresh in each, which keeps their rounding small and products in range
LONG = 3000  # operations a row, past which a group would only cost compile time


class _Pass:
    def __init__(self, source: InOrder, results: list[Node], stores: dict[int, Node]) -> None:
        self.source, self.writer, self.builder, self.stores = source, source.writer, source.builder, stores
        writer = self.writer
        self.order = in_order([*results, *stores.values()], writer.below)
        self.sums = [item for item in self.order if item.operation in ("sum", "sum_of_logs")]
        self.products = [item for item in self.sums if item.operation == "sum_of_logs"]
        self.empty = [writer.vector(None)] * len(self.sums) + [writer.spread(FLOAT(1))] * len(self.products)
        self.shared: dict[Node, Any] = {}  # the values that are the same for every row
        writer.write_all([item for item in self.order if item.stage == BEFORE], self.shared)
        # LLVM cannot see that this is 0. Else it would keep a column from its first use, and have to spill it.
        self.zero = self.builder.lshr(writer.count, WORD(63))

        group = GROUP - 1 if source.columns > WIDE else GROUP
        if max(len(self.order), 4 * source.columns) >= LONG:
            group = 1
        self.shared |= zip(self.sums, self._blocks(group), strict=True)
        writer.write_all([item for item in self.order if item.stage != ROW], self.shared)
        writer.finish(*(self.shared[item] for item in results))

    def _column(self, first: Any, tile: int, place: int) -> Any:
        return self.builder.gep(first, [WORD(tile * self.source.columns + place)])

    def _step(self, row: Any, tiles: int, running: list[Any]) -> list[Any]:
        """Add that many tiles to the running sums and products."""
        writer, builder = self.writer, self.builder
        sums = dict(zip(self.sums, running, strict=False))
        products = dict(zip(self.products, running[len(sums) :], strict=True))
        values: list[dict[Node, Any]] = [{} for _ in range(tiles)]
        first, lines = self.source.tiles(row, tiles)
        sources, used = (first, builder.gep(first, [self.zero])), set[Node]()

        def value(item: Node, tile: int) -> Any:
            if item.operation == "column":
                return builder.load(self._column(sources[item in used], tile, item.detail), align=8)
            return values[tile][item] if item.stage == ROW else self.shared[item]

        work = [item for item in self.order if (item.stage == ROW and item.arguments) or item in sums]
        fetched = 0
        for index, item in enumerate(work):
            for tile in range(tiles):
                arguments = [value(part, tile) for part in writer.below(item)]
                if item not in sums:
                    values[tile][item] = writer.write(item, arguments)
                    continue
                term = arguments[0]
                if item in products:
                    term = builder.fmul(term, products[item], flags=FUSED)
                    products[item] = builder.fadd(products[item], term, flags=FUSED)
                sums[item] = builder.fadd(sums[item], term, flags=FUSED)
            used.update(writer.below(item))
            # Spread over the step, so that memory is kept busy while the arithmetic is done.
            while fetched * len(work) < len(lines) * (index + 1):
                writer.prefetch(*lines[fetched])
                fetched += 1
        outputs = [(tile, place, value(item, tile)) for place, item in self.stores.items() for tile in range(tiles)]
        for tile, place, output in outputs:
            builder.store(writer.spread(output), self._column(first, tile, place), align=8)
        return [*sums.values(), *products.values()]

    def _steps(self, row: Any, tiles: int, left: Any) -> tuple[Any, list[Any]]:
        """A block of at least one step. Returns where its code ends; and the next row and the sums."""
        builder, stride = self.builder, WORD(tiles * self.writer.lanes)
        last = builder.add(row, builder.sub(self.writer.least(left, WORD(STEPS * stride.constant)), stride))
        variables = self.writer.loop([row, *self.empty])
        running = self._step(variables[0], tiles, variables[1:])
        updates = [builder.add(variables[0], stride), *running]
        self.writer.repeat_while(builder.icmp_signed("<=", updates[0], last), variables, updates)
        return builder.block, updates

    def _by_lane(self, running: list[Any]) -> list[Any]:
        sums = dict(zip(self.sums, running, strict=False))
        logarithm = log_of_product(column(0), column(1), STEPS * GROUP)
        for item, product in zip(self.products, running[len(sums) :], strict=True):
            values = {column(0): product, column(1): sums[item]}
            self.writer.write_all(in_order([logarithm], self.writer.below), values)
            sums[item] = values[logarithm]
        return list(sums.values())

    def _blocks(self, group: int) -> list[Any]:
        """Blocks of whole groups, then one of whole tiles, then a tile whose spare lanes are left out of the totals."""
        writer, builder, lanes = self.writer, self.builder, self.writer.lanes
        row, *totals = variables = writer.loop([WORD(0), *[FLOAT(0)] * len(self.sums)])
        left, ways = builder.sub(writer.count, row), []
        if group > 1:
            with builder.if_else(builder.icmp_signed(">=", left, WORD(group * lanes))) as branches:
                for branch, tiles in zip(branches, (group, 1), strict=True):
                    with branch:
                        ways.append(self._steps(row, tiles, left))
        following, *running = writer.merged(*ways) if ways else self._steps(row, 1, left)[1]
        totals = [
            builder.fadd(total, writer.total(part, left))
            for total, part in zip(totals, self._by_lane(running), strict=True)
        ]
        writer.repeat_while(builder.icmp_signed("<", following, writer.count), variables, [following, *totals])
        return totals


def _one_tile(source: InOrder, results: list[Node]) -> None:
    """On so few rows a step is one chain of operations, to which loops and blocks would only add."""
    writer, cell, values = source.writer, source.first_tile(), dict[Node, Any]()
    for item in in_order(results, writer.below):
        if item.operation == "column":
            values[item] = cell(item.detail)
        writer.write_all([item], values)
    writer.finish(*(values[item] for item in results))


def module_for(results: list[Node], stores: dict[int, Node], columns: int, lanes: int, chosen: bool) -> str:
    """Its entry returns the first result and writes the others. `stores` replace those columns of the tiles."""
    module, kind = ir.Module(), ByNumber if chosen else InOrder
    entry, many = Writer(module, ENTRY, lanes), Writer(module, "many", lanes)
    _Pass(kind(many, columns), results, stores)
    if not stores:
        most = 1 if chosen else lanes
        few = Writer(module, "few", 2 if chosen else lanes, most)
        _one_tile(kind(few, columns), results)
        with entry.builder.if_then(entry.builder.icmp_signed("<=", entry.count, WORD(most))):
            entry.finish(entry.builder.call(few.function, entry.function.args, tail=True))
    entry.finish(entry.builder.call(many.function, entry.function.args, tail=True))
    return str(module)
