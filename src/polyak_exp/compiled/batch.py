"""How a kernel is told which rows to read."""

from polyak_exp.compiled.jit import Kernel, Record, address, dtype_of


class Batch(Record):
    """What such a kernel gets in place of its data. Derived code reads these as four words, in this order."""

    data: int
    rows: int  # the address of the row numbers. It is 0 in `on_first`
    size: int
    known: int  # how many row numbers follow at `rows`, those of later batches included


BATCH = dtype_of(Batch)


def on_first(kernel: Kernel, n: int) -> Kernel:
    """An ordinary kernel of the first n rows, from one that was built to read its rows in order."""
    batch = Batch.blank(data=kernel.data, size=n)
    return Kernel(kernel.function, address(batch), (kernel, batch))
