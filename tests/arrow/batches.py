"""Record batches as messages, in Arrow's IPC file format. example_batch_linux_test.go has the same in Go."""

import pyarrow as pa

import mcapool


def read(buffer: mcapool.Buffer) -> pa.RecordBatch:
    """Returns a batch that lies in the buffer, and holds its memory for as long as it lives."""
    return pa.ipc.open_file(pa.py_buffer(buffer.view())).get_batch(0)


def send(sender: mcapool.Sender, batch: pa.RecordBatch) -> None:
    with sender.alloc(write(pa.MockOutputStream(), batch)) as buffer:
        write(pa.FixedSizeBufferWriter(pa.py_buffer(buffer.view())), batch)
        sender.send(buffer)


def write(sink: pa.NativeFile, batch: pa.RecordBatch) -> int:
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return int(sink.tell())
