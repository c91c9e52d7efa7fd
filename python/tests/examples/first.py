import mcapool

with mcapool.open("frames", size="64MiB") as pool:
    buf = pool.alloc(3 * 224 * 224 * 4)
    buf.array("float32", (3, 224, 224))[:] = 0.5
    pool.sender("jobs").send(buf, header=b"cat.jpg")

    # Usually in another process:
    with pool.receiver("jobs").receive(timeout=1.0) as message:
        print(message.header, message.buffer.array("float32").mean())
