import select
import time

import pytest

import mcapool
from support import PATIENCE, filled, in_thread, live, open_pool, until


def test_a_message_passes_between_processes_without_a_copy(pool, run):
    kept = filled(pool)
    view = kept.view(writable=False)
    pool.sender("jobs").send(kept, bytearray(b"a\0b"))
    run("""
        with open_pool().receiver("jobs").receive() as message:
            assert (message.buffer.view(), message.header, message.delivery) == (b"hello", b"a\\0b", 1)
            message.buffer.view(writable=True)[0] = ord("j")
        """)
    assert view == b"jello" and pool.list_queues()[0].waiting == 0


def test_a_message_is_given_back_unless_it_is_acknowledged(pool, start):
    receiver = pool.receiver("jobs")
    pool.sender("jobs").send(filled(pool))
    receiver.receive(0)
    receiver.receive(0).nack()
    with pytest.raises(ZeroDivisionError), receiver.receive(0):
        raise ZeroDivisionError
    worker = start("message = open_pool().receiver('jobs').receive(); print(flush=True); input()")
    worker.stdout.readline()
    worker.kill()
    with receiver.receive(PATIENCE) as message:
        assert (message.delivery, message.buffer.view()) == (5, b"hello")
    for call in (message.ack, message.nack, message.buffer.view):
        with pytest.raises(mcapool.StaleError):
            call()
    assert live(pool) == 0


def test_a_message_keeps_its_receiver_and_that_its_pool(other):
    other.sender("jobs").send(None)
    message = open_pool().receiver("jobs").receive()
    assert other.list_queues()[0].receivers == 1
    message.ack()
    assert (other.list_queues()[0].receivers, other.list_queues()[0].waiting, other.stats().peers) == (0, 0, 2)


@pytest.mark.parametrize("viewed", [False, True])
@pytest.mark.parametrize("timeout", [0, 0.01, 0.07])
def test_after_a_failed_send_the_buffer_is_the_callers(pool, timeout, viewed):
    sender, buffer = pool.sender("jobs", depth=1), filled(pool)
    sender.send(None)
    view = buffer.view(writable=False) if viewed else None
    for call in (lambda: sender.send(buffer, timeout=timeout), lambda: sender.alloc(1, timeout=timeout)):
        began = time.monotonic()
        with pytest.raises(TimeoutError, match="jobs"):
            call()
        assert time.monotonic() - began >= timeout
    assert buffer.view() == b"hello"
    del view
    buffer.free()
    assert live(pool) == 0


def test_a_topic_reaches_each_queue_with_its_options(pool):
    every = pool.receiver("every", topic="frames", max_deliveries=3)
    latest = pool.receiver("latest", topic="frames", depth=1, drop_oldest=True, transient=True)
    with pool.topic("frames") as topic:
        for number in range(3):
            topic.send(topic.alloc(8), bytes([number]))
        assert (topic.receivers(), every.senders()) == (2, 1)
    assert [(q.name, q.topic, q.waiting, q.drops, q.max_deliveries, q.transient) for q in pool.list_queues()] == [
        ("every", "frames", 3, 0, 3, False),
        ("latest", "frames", 1, 2, 0, True),
    ]
    assert latest.receive(0).header == b"\2"
    assert pool.purge_queue("every") == 3
    pool.delete_queue("every")
    with pytest.raises(KeyError):
        next(every)


@pytest.mark.parametrize("closed", ["receiver", "pool"])
def test_iteration_ends_with_close(pool, closed):
    sender, receiver = pool.sender("jobs"), pool.receiver("jobs")
    result = in_thread(lambda: [message.ack() or message.header for message in receiver])
    for header in b"a", b"b":
        sender.send(None, header)
    until(lambda: pool.list_queues()[0].waiting == pool.list_queues()[0].unacknowledged == 0)
    {"receiver": receiver, "pool": pool}[closed].close()
    assert result() == [b"a", b"b"]


@pytest.mark.parametrize("viewed", [False, True])
def test_close_ends_a_wait_for_room(pool, other, viewed):
    big = pool.alloc(6 << 20)
    view = big.view() if viewed else None
    result = in_thread(lambda: pool.alloc(6 << 20, timeout=None))
    until(lambda: pool.stats().waits >= 2)
    pool.close()
    with pytest.raises(mcapool.ClosedError):
        result().view()
    del view
    until(lambda: live(other) == 0)


def test_select_sees_a_message(pool):
    receiver = pool.receiver("jobs")
    receiver.fileno()
    with pytest.raises(mcapool.EmptyError):
        receiver.receive(0)
    assert not select.select([receiver], [], [], 0)[0]
    pool.sender("jobs").send(None)
    assert select.select([receiver], [], [], PATIENCE)[0]


def test_a_message_of_a_deleted_queue_fails_only_its_ack(pool):
    sender, receiver = pool.sender("jobs"), pool.receiver("jobs")
    messages = [sender.send(filled(pool)) or receiver.receive() for _ in range(3)]
    pool.delete_queue("jobs")
    with pytest.raises(KeyError):
        messages[0].ack()
    with pytest.raises(ZeroDivisionError), messages[1]:
        raise ZeroDivisionError
    pool.close()


def test_errors_have_pythons_words_and_the_users_names(pool):
    sender, receiver, stored = pool.sender("a Depth b", depth=1), pool.receiver("empty"), filled(pool)
    sender.send(None)
    pool.store.put("name", stored)
    for call, text in [
        (lambda: receiver.receive(0.001), r'queue "empty": timed out$'),
        (lambda: sender.send(None, timeout=0.001), r"^timed out while waiting: "),
        (lambda: pool.sender("a Depth b", depth=2), r': depth is 2, but queue "a Depth b" exists'),
        (lambda: pool.sender("new", drop_oldest=True), r"has drop_oldest and no depth: "),
        (lambda: pool.sender("new", attach_only=True), r"start its creator first$"),
        (lambda: pool.alloc(8 << 20), r"with a time-out or raise"),
        (lambda: stored.realloc(9), r"and realloc and transfer need"),
        (lambda: open_pool(size="x"), r': parameter size: size = "x"'),
        (lambda: open_pool(sise=1), r"unknown parameter sm\.sise;"),
        (lambda: open_pool(size="1MiB"), r"sm\.size from parameter size"),
    ]:
        with pytest.raises(mcapool.Error, match=text):
            call()
