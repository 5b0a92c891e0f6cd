"""NumPy's own normal numbers, drawn faster. Its ziggurat branches on a random sign, and calls out for each word."""

import functools
from typing import Any

import numpy as np

from polyak_exp.compiled.jit import DISABLED, Vector, compiled, integers_at

FEW = 3000  # numbers, below which entering compiled code costs more than it saves


@compiled
def _fill_cores(words: np.ndarray, widths: Vector, cores: np.ndarray, target: Vector, index: Any) -> Any:
    """Draws that fall in their layer's core take one step of SFC64 each. Returns the place of the first other."""
    a, b, c, counter = np.uint64(words[0]), np.uint64(words[1]), np.uint64(words[2]), np.uint64(words[3]) - index
    while index < np.uint64(target.size):
        word = a + b + counter + index
        size, layer = (word >> np.uint64(9)) & np.uint64(2**52 - 1), word & np.uint64(511)
        if size >= cores[layer]:
            break
        target[index] = np.int64(size) * widths[layer]
        a, b, index = b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), index + np.uint64(1)
        c = ((c << np.uint64(24)) | (c >> np.uint64(40))) + word
    words[0], words[1], words[2], words[3] = a, b, c, counter + index
    return index


@compiled(allocates=True)
def _fill(rng: np.random.Generator, state: int, widths: Vector, cores: np.ndarray, target: Vector) -> None:
    """The 1.5% that fall elsewhere are left to the library."""
    index = np.uint64(0)
    while True:
        index = _fill_cores(integers_at(state, 4), widths, cores, target, index)
        if index == np.uint64(target.size):
            return
        target[index] = rng.standard_normal()
        index += np.uint64(1)


@functools.cache
def _layers() -> tuple[Vector, Any]:
    """Each layer's width and the size of its core, with either sign."""
    from numba.np.random._constants import ki_double, wi_double

    return np.concatenate([wi_double, -wi_double]), np.tile(np.array(ki_double, np.uint64), 2)


class Generator(np.random.Generator):
    """It gives the same numbers as NumPy's, and has the same state after them."""

    def _gains(self, size: Any) -> bool:
        count = 1
        for length in size if type(size) is tuple else (size,):
            count *= max(int(length), 0) if isinstance(length, (int, np.integer)) else 0
        return count >= FEW and type(self.bit_generator) is np.random.SFC64

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if DISABLED or size is None or dtype is not np.float64 or out is not None or not self._gains(size):
            return super().standard_normal(size, dtype, out)
        result = np.empty(size)
        _fill(self, self.bit_generator.ctypes.state_address, *_layers(), result.reshape(-1))
        return result

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        plain = isinstance(loc, int | float) and isinstance(scale, int | float) and 0 < scale < 1e300
        if not (plain and self._gains(size)):
            return super().normal(loc, scale, size)
        result = self.standard_normal(size)
        if scale != 1:
            result *= scale
        result += loc
        return result
