"""Answers each message with a copy in a buffer of its own, until an empty one comes. Then it fills its quota."""

import sys

import mcapool

size = int(sys.argv[2])
with mcapool.open("p", dir=sys.argv[1], size=size, quota=size + 1) as pool:
    outbox = pool.sender("answers")
    for message in pool.receiver("questions"):
        with message:
            if not message.header:
                break
            copy = pool.alloc(len(message.buffer))
            copy.view()[:] = message.buffer.view()
            outbox.send(copy, message.header)
    with pool.alloc(size + 1) as larger:
        larger.view()[size] = 1
        try:
            pool.alloc(1)
        except MemoryError as refusal:
            print("quota" in str(refusal), end=" ")
    print(pool.stats().capacity_bytes)
