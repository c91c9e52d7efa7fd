"""Gets every frame, also those sent while it was down. One that it had when it died comes again."""

import zlib

import mcapool

with mcapool.open_config("pools.yaml") as pool:
    for frame in pool.receiver("recorder", topic="frames"):
        with frame:
            print(frame.header.decode(), zlib.crc32(frame.buffer.view()), flush=True)  # stands for storing it
