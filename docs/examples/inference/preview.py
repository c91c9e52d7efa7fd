"""Shows the newest frame whenever it is ready for one, and never holds up the camera."""

import time
import zlib

import mcapool

with mcapool.open_config("pools.yaml") as pool:
    for frame in pool.receiver("preview", topic="frames", depth=1, drop_oldest=True, transient=True):
        with frame:
            time.sleep(0.1)  # stands for drawing it
            print(frame.header.decode(), zlib.crc32(frame.buffer.view()), flush=True)
