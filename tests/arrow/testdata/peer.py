"""Keeps Go's batch past its message, and when told to, sends it back with one more column."""

import sys

import batches
import pyarrow as pa

import mcapool

with mcapool.open(sys.argv[1], dir=sys.argv[2]) as pool:
    inbox, outbox = pool.receiver("to-python"), pool.sender("to-go")
    with inbox.receive() as message:
        batch = batches.read(message.buffer)
        whole = pa.py_buffer(message.buffer.view())
        for part in filter(None, (part for column in batch.columns for part in column.buffers())):
            assert whole.address <= part.address < whole.address + whole.size, "the batch is a copy"
        del whole, part
    outbox.send(None)
    inbox.receive().ack()

    batch.validate(full=True)
    batches.send(outbox, batch.append_column("twice", pa.array([2 * n for n in batch["id"].to_pylist()])))
