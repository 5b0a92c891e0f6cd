"""How a kernel is told which rows to read."""

from polyak_exp.compiled.jit import Kernel, Record, address, dtype_of


class Batch(Record):
    """What such a kernel gets in place of its data. Derived code reads these as four words, in this order."""

    data: int
    rows: int  # the address of the row numbers, or 0 for the first rows
    size: int
    known: int  # how many row numbers follow at `rows`, those of later batches included


BATCH = dtype_of(Batch)


def on_first(kernel: Kernel, n: int) -> Kernel:
    """It as an ordinary kernel, of the first n rows."""
    batch = Batch.blank(data=kernel.data, size=n)
    return Kernel(kernel.function, address(batch), (kernel, batch))
