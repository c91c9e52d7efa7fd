import mcapool

with mcapool.open("demo") as pool, pool.receiver("jobs").receive() as message:
    print(message.buffer.array("float32"))  # [1. 2. 3.], in the memory that Go wrote
