"""Round trips of an array between two processes: round_trip.py OPERATIONS 1 SIZE WAY.

Each side fills all of an array, wherever its way lets it, and reads the ends of the one that it receives.
"""

import multiprocessing
import sys
import tempfile
import time
from multiprocessing import resource_tracker, shared_memory

import numpy
import zmq

import mcapool

operations, _, size, way = map(int, sys.argv[1:])
WARMUP = 20


def read(array):
    assert array[0] == 1 and array[-1] == 1 and len(array) == size


class Queues:
    def open(self, side, directory):
        self.pool = mcapool.open("benchmark", dir=directory)
        self.sender, self.receiver = self.pool.sender(str(side)), self.pool.receiver(str(1 - side))

    def send(self):
        buffer = self.pool.alloc(size)
        buffer.array().fill(1)
        self.sender.send(buffer)

    def receive(self):
        with self.receiver.receive() as message:
            read(message.buffer.array())


class Multiprocessing:
    def __init__(self):
        self.queues = [multiprocessing.Queue(), multiprocessing.Queue()]

    def open(self, side, _):
        self.side, self.array = side, numpy.empty(size, "uint8")

    def send(self):
        self.array.fill(1)
        self.queues[self.side].put(self.array)

    def receive(self):
        read(self.queues[1 - self.side].get())


class SharedMemory:
    def __init__(self):
        self.pipe = multiprocessing.Pipe()
        resource_tracker.register = resource_tracker.unregister = lambda *_: None  # as track=False does from 3.13

    def open(self, side, _):
        self.end = self.pipe[side]

    def send(self):
        block = shared_memory.SharedMemory(create=True, size=size)
        numpy.frombuffer(block.buf, "uint8").fill(1)
        self.end.send_bytes(block.name.encode())
        block.close()

    def receive(self):
        block = shared_memory.SharedMemory(self.end.recv_bytes().decode())
        read(numpy.frombuffer(block.buf, "uint8"))
        block.close()
        block.unlink()


class Zmq:
    def open(self, side, directory):
        self.socket, self.array = zmq.Context().socket(zmq.PAIR), numpy.empty(size, "uint8")
        (self.socket.connect if side else self.socket.bind)(f"ipc://{directory}/socket")
        self.copy = size < zmq.COPY_THRESHOLD  # its own advice

    def send(self):
        self.array.fill(1)
        self.socket.send(self.array, copy=self.copy)

    def receive(self):
        read(numpy.frombuffer(self.socket.recv(copy=self.copy), "uint8"))


def answer(channel, directory):
    channel.open(1, directory)
    for _ in range(WARMUP + operations):
        channel.receive()
        channel.send()
    channel.receive()  # it stays until its last answer has arrived


channel = [Queues, Multiprocessing, SharedMemory, Zmq][way]()
with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
    other = multiprocessing.get_context("fork").Process(target=answer, args=(channel, directory), daemon=True)
    other.start()
    channel.open(0, directory)
    for i in range(WARMUP + operations):
        if i == WARMUP:
            began = time.perf_counter_ns()
        channel.send()
        channel.receive()
    print(time.perf_counter_ns() - began)
    channel.send()
    other.join()
    sys.exit(other.exitcode)
