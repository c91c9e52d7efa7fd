"""Answers each tensor with its positive elements. Run as many workers as you like."""

import contextlib

import mcapool


def answer(pool: mcapool.Pool, request: mcapool.Message) -> None:
    with pool.sender(request.header.decode(), attach_only=True) as reply:
        tensor = request.buffer.array("float32")
        positive = tensor > 0  # stands for a model
        with pool.alloc(int(positive.sum()) * tensor.itemsize, timeout=None) as result:
            tensor.compress(positive, out=result.array("float32"))
            reply.send(result)


with mcapool.open_config("pools.yaml") as pool:
    for request in pool.receiver("requests"):
        # The request is acknowledged last, so another worker gets it if this one dies.
        with request, contextlib.suppress(mcapool.NotExistError):  # nobody waits for the answer any more
            answer(pool, request)
