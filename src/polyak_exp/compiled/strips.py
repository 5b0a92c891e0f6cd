"""A block of sparse rows, laid out so that a pass over all of it neither leaves the first cache nor mispredicts.

Each row is cut into pieces, one for each panel of columns. Four pieces of one panel and one length make a strip, whose
entries are interleaved. This is the sliced ELLPACK format (Monakov, Lokhmotov and Avetisyan), by panel.
"""

from typing import Any, NamedTuple

import numpy as np

from polyak_exp.compiled.jit import Indices, Matrix, Vector, Words, address, compiled, prefetch

SIDE = 4096  # rows in a block, and columns in a panel
AHEAD = 1024  # bytes


class Strips(NamedTuple):
    groups: Indices  # for each run of like strips: its first column, their length and their number
    owners: Words  # a strip's four row numbers, 16 bits each. Padding has values of 0, and belongs to row SIDE
    columns: Words  # the same for each step along a strip, within its panel
    values: Matrix


@compiled
def _interleave(firsts: np.ndarray, lengths: np.ndarray, places: np.ndarray, source: Any, target: Any) -> None:
    for piece in range(firsts.size):
        for step in range(lengths[piece]):
            entry, place = np.uint64(firsts[piece] + step), np.uint64(places[piece] + 4 * step)
            target[0][place], target[1][place] = source[0][entry] & (SIDE - 1), source[1][entry]


def strips_of(starts: np.ndarray, columns: np.ndarray, values: Vector) -> Strips:
    """Of up to SIDE rows, given the `starts` of those and of the next in a CSR matrix's arrays."""
    columns, values, starts = columns[starts[0] : starts[-1]], values[starts[0] : starts[-1]], starts - starts[0]
    panels, cuts = columns // SIDE, np.ones(columns.size + 1, bool)
    cuts[1:-1] = panels[1:] != panels[:-1]
    cuts[starts] = True
    edges = np.flatnonzero(cuts)
    firsts, lengths = edges[:-1], np.diff(edges)
    rows = np.repeat(np.arange(starts.size - 1), np.diff(np.searchsorted(edges, starts)))
    kinds = panels[firsts].astype(np.int64) * (lengths.max(initial=0) + 1) + lengths
    order = np.argsort(kinds.astype(np.min_scalar_type(kinds.max(initial=0))), kind="stable")
    firsts, lengths, rows = firsts[order], lengths[order], rows[order]

    leaders = np.flatnonzero(np.diff(kinds[order], prepend=-1))
    counts = np.diff(leaders, append=order.size)
    strips = -(-counts // 4)
    slots = np.arange(order.size) + np.repeat(4 * (np.cumsum(strips) - strips) - leaders, counts)
    steps = np.cumsum(np.r_[0, np.repeat(lengths[leaders], strips)])
    owners, target = np.full(4 * strips.sum(), SIDE, "<u2"), (np.zeros(4 * steps[-1], "<u2"), np.zeros(4 * steps[-1]))
    owners[slots] = rows
    _interleave(firsts, lengths, 4 * steps[slots >> 2] + (slots & 3), (columns, values), target)
    groups = np.column_stack([panels[firsts[leaders]] * np.int64(SIDE), lengths[leaders], strips])
    return Strips(groups, owners.view(np.uint64), target[0].view(np.uint64), target[1].reshape(-1, 4))


@compiled
def _four(word: int) -> tuple[Any, Any, Any, Any]:
    mask = np.uint64(0xFFFF)
    return word & mask, (word >> np.uint64(16)) & mask, (word >> np.uint64(32)) & mask, word >> np.uint64(48)


@compiled
def _step(block: Strips, place: Any) -> Any:
    values = block.values[place]
    prefetch(address(values) + AHEAD)
    return _four(block.columns[place]), (values[0], values[1], values[2], values[3])


@compiled(fused=True)
def add_projections(block: Strips, theta: Vector, sums: Vector) -> None:
    """sums += X·θ. There are SIDE + 1 sums."""
    strip = place = np.uint64(0)
    for group in range(len(block.groups)):
        panel, length = theta[block.groups[group, 0] :], block.groups[group, 1]
        for _ in range(block.groups[group, 2]):
            first = second = third = fourth = 0.0
            for _ in range(length):
                (e, f, g, h), (p, q, r, s) = _step(block, place)
                first, second = first + p * panel[e], second + q * panel[f]
                third, fourth = third + r * panel[g], fourth + s * panel[h]
                place += np.uint64(1)
            a, b, c, d = _four(block.owners[strip])
            sums[a] += first
            sums[b] += second
            sums[c] += third
            sums[d] += fourth
            strip += np.uint64(1)


@compiled(fused=True)
def add_rows(block: Strips, weights: Vector, gradient: Vector) -> None:
    """gradient += Xᵀ·weights. The last of the SIDE + 1 weights must be 0."""
    strip = place = np.uint64(0)
    for group in range(len(block.groups)):
        panel, length = gradient[block.groups[group, 0] :], block.groups[group, 1]
        for _ in range(block.groups[group, 2]):
            a, b, c, d = _four(block.owners[strip])
            first, second, third, fourth = weights[a], weights[b], weights[c], weights[d]
            for _ in range(length):
                (e, f, g, h), (p, q, r, s) = _step(block, place)
                panel[e] += p * first
                panel[f] += q * second
                panel[g] += r * third
                panel[h] += s * fourth
                place += np.uint64(1)
            strip += np.uint64(1)
