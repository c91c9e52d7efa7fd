import asyncio
import os
import random
import threading

import pytest

import mcapool
from support import PATIENCE, filled, live


def finish(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


async def waiting(coroutines):
    tasks = [asyncio.ensure_future(coroutine) for coroutine in coroutines]
    await asyncio.sleep(0.01)
    return tasks


def test_many_tasks_wait_without_a_thread_or_a_descriptor_each(pool, start):
    receiver = pool.receiver("jobs")

    async def take():
        with await receiver.receive_async() as message:
            return int(message.header)

    async def main():
        threads, descriptors = threading.active_count(), len(os.listdir("/proc/self/fd"))
        tasks = await waiting(take() for _ in range(1500))
        assert threading.active_count() <= threads and len(os.listdir("/proc/self/fd")) < descriptors + 10
        start("sender = open_pool().sender('jobs')\nfor n in range(1500): sender.send(None, b'%d' % n)")
        return await asyncio.gather(*tasks)

    assert sorted(finish(main())) == list(range(1500))
    assert not receiver._watches


def test_a_cancelled_wait_loses_no_message(pool, pytestconfig):
    sender, receiver = pool.sender("jobs", max_deliveries=1), pool.receiver("jobs")
    dice, got = random.Random(pytestconfig.getoption("seed")), []

    async def take():
        with await receiver.receive_async() as message:
            got.append(int(message.header))

    async def main():
        for number in range(200):
            tasks = [asyncio.ensure_future(take()) for _ in range(2)]
            steps = [lambda n=number: sender.send(filled(pool), b"%d" % n), *(task.cancel for task in tasks)]
            for step in dice.sample(steps, 3):
                for _ in range(dice.randrange(4)):
                    await asyncio.sleep(dice.choice([0, 0, 0, 1e-4]))
                step()
            await asyncio.wait(tasks)
            if len(got) == number:
                await take()

    finish(main())
    assert got == list(range(200)) and pool.list_queues()[0].drops == live(pool) == 0


@pytest.mark.parametrize("closed", ["receiver", "pool"])
def test_close_wakes_all_tasks(pool, closed):
    receiver = pool.receiver("jobs")
    pool.sender("jobs").send(None, b"a")

    async def iterate():
        return [message.ack() or message.header async for message in receiver]

    async def main():
        tasks = await waiting([iterate(), receiver.receive_async(), receiver.receive_async(PATIENCE)])
        {"receiver": receiver, "pool": pool}[closed].close()
        return await asyncio.gather(*tasks, return_exceptions=True)

    headers, *errors = finish(main())
    assert headers == [b"a"] and [type(error) for error in errors] == [mcapool.ClosedError] * 2


def test_a_wait_times_out_in_any_loop(pool):
    receiver = pool.receiver("jobs")
    for timeout in 0, 0.01, 0.01:
        with pytest.raises(mcapool.TimedOutError):
            finish(receiver.receive_async(timeout))
