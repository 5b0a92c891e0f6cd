"""Writing the nodes of a graph as LLVM instructions. One that differs between rows is a vector, a row a lane."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from polyak_exp.calculus.graph import AS_WRITTEN, ROW, Node
from polyak_exp.calculus.lowering import stand_in
from polyak_exp.compiled.batch import Batch

FLOAT, WORD, INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
FUSED = ("contract",)  # and nothing else: any other flag would let LLVM assume that there is no NaN, or reorder


class Writer:
    """Of one `Callback` of a `Batch`, θ and room for results. The batch's data is the rows' address, then numbers."""

    def __init__(self, module: Any, name: str, lanes: int, most: int | None = None) -> None:
        """`most` is how many rows it can be given, if they fit in one tile."""
        self.module, self.lanes, self.vector = module, lanes, ir.VectorType(FLOAT, lanes)
        self.function = ir.Function(self.module, ir.FunctionType(FLOAT, [WORD] * 3), name)
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self._most, self._stand_ins = most, dict[Node, Node | None]()
        self._data, self.count = self.requested("data"), self.requested("size")
        self.rows = self.builder.load(self._at(self._data, 0, WORD))

    def _at(self, location: Any, place: int, kind: Any = FLOAT) -> Any:
        return self.builder.gep(self.builder.inttoptr(location, kind.as_pointer()), [WORD(place)])

    def requested(self, field: str) -> Any:
        return self.builder.load(self._at(self.function.args[0], getattr(Batch, field).offset // 8, WORD))

    def finish(self, value: Any, *results: Any) -> None:
        for place, result in enumerate(results):
            self.builder.store(result, self._at(self.function.args[2], place))
        self.builder.ret(value)

    def least(self, first: Any, second: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", first, second), first, second)

    def prefetch(self, pointer: Any, offset: int) -> None:
        byte = self.builder.gep(self.builder.bitcast(pointer, ir.IntType(8).as_pointer()), [WORD(offset)])
        self.intrinsic("llvm.prefetch.p0i8", ir.VoidType(), [byte, INDEX(0), INDEX(3), INDEX(1)])

    def below(self, item: Node) -> Sequence[Node]:
        """Its arguments, or the one node that stands in for it."""
        if item not in self._stand_ins:
            self._stand_ins[item] = stand_in(item, self._most is not None)
        return [other] if (other := self._stand_ins[item]) else item.arguments

    def spread(self, value: Any) -> Any:
        if isinstance(value.type, ir.VectorType):
            return value
        kind = ir.VectorType(value.type, self.lanes)
        if isinstance(value, ir.Constant):
            return kind([value] * self.lanes)
        first = self.builder.insert_element(kind(ir.Undefined), value, INDEX(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(INDEX, self.lanes)(None))

    def intrinsic(self, name: str, result: Any, arguments: Sequence[Any]) -> Any:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [argument.type for argument in arguments]), name)
        return self.builder.call(self.module.globals[name], arguments)

    def _bits(self, value: Any, steps: Any) -> Any:
        wide = value.type != FLOAT
        bits = self.builder.bitcast(value, ir.VectorType(WORD, self.lanes) if wide else WORD)
        for method, number in steps:
            bits = getattr(self.builder, method)(bits, self.spread(WORD(number)) if wide else WORD(number))
        return self.builder.bitcast(bits, value.type)

    def write(self, item: Node, arguments: list[Any]) -> Any:
        """`arguments` are the values of what is `below` it."""
        builder = self.builder
        if self._stand_ins[item]:
            return arguments[0]
        if item.stage == ROW:
            arguments = list(map(self.spread, arguments))
        match item.operation:
            case "literal":
                return FLOAT(item.detail)
            case "parameter":
                return builder.load(self._at(self.function.args[1], item.detail))
            case "given":
                return builder.load(self._at(self._data, 1 + item.detail))
            case "count":
                return builder.sitofp(self.count, FLOAT)
            case "mean_of_lanes" if self._most == 1:
                return builder.extract_element(arguments[0], INDEX(0))
            case "mean_of_lanes":
                return builder.fdiv(self.total(arguments[0], self.count), builder.sitofp(self.count, FLOAT))
            case "add" | "sub" | "mul" | "div" | "neg":
                return getattr(builder, f"f{item.operation}")(
                    *arguments, flags=() if item.detail == AS_WRITTEN else FUSED
                )
            case "<" | "<=" | "==":
                return builder.fcmp_ordered(item.operation, *arguments)
            case "!=":
                return builder.fcmp_unordered("!=", *arguments)
            case "and_" | "or_" | "not_":
                return getattr(builder, item.operation)(*arguments)
            case "where":
                return builder.select(*arguments)
            case "bits":
                return self._bits(arguments[0], item.detail)
            case _:
                width = f"v{self.lanes}" if item.stage == ROW else ""
                return self.intrinsic(f"llvm.{item.detail}.{width}f64", arguments[0].type, arguments)

    def write_all(self, items: Sequence[Node], values: dict[Node, Any]) -> None:
        for item in items:
            if item not in values:
                values[item] = self.write(item, [values[part] for part in self.below(item)])

    def total(self, vector: Any, count: Any) -> Any:
        """The sum over lanes, up to that many."""
        lane = ir.VectorType(WORD, self.lanes)([WORD(number) for number in range(self.lanes)])
        vector = self.builder.select(self.builder.icmp_signed("<", lane, self.spread(count)), vector, self.vector(None))
        while (half := vector.type.count // 2) > 0:
            picks = (ir.VectorType(INDEX, half)([INDEX(first + k) for k in range(half)]) for first in (0, half))
            vector = self.builder.fadd(*(self.builder.shuffle_vector(vector, vector, pick) for pick in picks))
        return self.builder.extract_element(vector, INDEX(0))

    def loop(self, starts: list[Any]) -> list[Any]:
        """Open a loop, whose variables start at these values. It is run at least once."""
        before, inside = self.builder.block, self.function.append_basic_block()
        self.builder.branch(inside)
        self.builder.position_at_end(inside)
        variables = [self.builder.phi(start.type) for start in starts]
        for variable, start in zip(variables, starts, strict=True):
            variable.add_incoming(start, before)
        return variables

    def repeat_while(self, condition: Any, variables: list[Any], updates: list[Any]) -> None:
        for variable, update in zip(variables, updates, strict=True):
            variable.add_incoming(update, self.builder.block)
        after = self.function.append_basic_block()
        self.builder.cbranch(condition, variables[0].parent, after)
        self.builder.position_at_end(after)

    def merged(self, *ways: tuple[Any, list[Any]]) -> list[Any]:
        """The values that hold where branches meet, given each one's last block and its own."""
        results = [self.builder.phi(value.type) for value in ways[0][1]]
        for block, values in ways:
            for result, value in zip(results, values, strict=True):
                result.add_incoming(value, block)
        return results
