import mcapool


def samples():
    with mcapool.open("train", size="64MiB") as pool:
        for message in pool.receiver("samples"):
            with message:
                if len(message.buffer) == 0:  # the end of the epoch
                    return
                yield message.buffer.array("float32")


if __name__ == "__main__":
    with mcapool.open("train", size="64MiB") as producer:
        sender = producer.sender("samples")
        for epoch in ([1, 2], [3]):
            for value in epoch:
                sample = sender.alloc(4)
                sample.array("float32")[:] = value
                sender.send(sample)
            sender.send(None)
        batches = [list(samples()), list(samples())]  # the views outlast their messages and their pools
        print([[sample.item() for sample in batch] for batch in batches])
        del batches
