"""Rewriting a graph, once it has been differentiated, in the operations that the machine has."""

from polyak_exp.calculus.functions import log_of, unfolded_log1p
from polyak_exp.calculus.graph import AFTER, BEFORE, ROW, Node, in_order, lift, node, where


def _linear_parts(item: Node) -> list[tuple[Node, Node]]:
    """It as Σ factor·part, with factors that all rows share; empty if it is no such sum."""
    parts, one = item.arguments, lift(1)
    if item.stage != ROW:
        return []
    if item.operation == "mul" and BEFORE in (parts[0].stage, parts[1].stage):
        return [(parts[0], parts[1]) if parts[0].stage == BEFORE else (parts[1], parts[0])]
    signs = {"add": (one, one), "sub": (one, -one), "neg": (-one,), "defined": (one,)}.get(item.operation, ())
    return list(zip(signs, parts, strict=False))


def _mean_by_sums(value: Node) -> Node:
    """The mean, with each logarithm that it adds up taken once a block, of a product."""
    order = in_order([value], lambda item: [part for _, part in _linear_parts(item)])
    with_logs: set[Node] = set()
    for item in order:
        if item.stage == ROW and (
            item.operation == "log1p" or any(part in with_logs for _, part in _linear_parts(item))
        ):
            with_logs.add(item)
    factors, rest, logs = {value: lift(1)}, lift(0), lift(0)
    for item in reversed(order):
        if item not in factors:
            continue
        if item not in with_logs:
            rest += factors[item] * item
        elif item.operation == "log1p":
            logs += factors[item] * node("sum_of_logs", item.arguments[0], stage=AFTER)
        else:
            for factor, part in _linear_parts(item):
                factors[part] = factors.get(part, lift(0)) + factors[item] * factor
    count = node("count")
    return (node("sum", rest, stage=AFTER) / count if rest.stage == ROW else rest) + logs / count


def stand_in(item: Node, one_tile: bool) -> Node | None:
    """None for an operation that the machine has."""
    if item.operation == "defined":
        return item.arguments[0]
    if item.operation == "log1p":
        return unfolded_log1p(item.arguments[0], item.detail)
    if item.operation != "mean":
        return None
    return node("mean_of_lanes", *item.arguments, stage=AFTER) if one_tile else _mean_by_sums(item.arguments[0])


def log_of_product(product: Node, excess: Node, factors: int) -> Node:
    """`excess` is the product less 1, summed apart. It is the better of the two, unless it has cancelled."""
    agrees = node("call", excess - (product - 1), detail="fabs") < factors * 2.0**-52
    return log_of(product, where(agrees, excess, product - 1))
