import asyncio

import mcapool


async def serve(receiver):
    async for message in receiver:
        with message:
            print(message.header)
        if message.header == b"last":
            receiver.close()


with mcapool.open("frames") as pool:
    pool.sender("jobs").send(None, b"last")
    asyncio.run(serve(pool.receiver("jobs")))
