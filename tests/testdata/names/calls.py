"""Calls getsid with a tag from Python functions of several kinds."""

import os
import threading


def mark(tag):
    try:
        os.getsid(tag)
    except OSError:
        pass


class Shape:
    def __init__(self):
        mark(2)

    def größe(self):
        sorted([3], key=lambda tag: mark(tag))


def generator():
    yield mark(4)


def descend(levels, tag):
    return descend(levels - 1, tag) if levels else mark(tag)


def in_a_new_library():
    import _lsprof

    profiler = _lsprof.Profiler(lambda: mark(9) or 0)
    profiler.enable()
    profiler.disable()


mark(1)
Shape().größe()
list(generator())
descend(300, 5)
descend(700, 6)
thread = threading.Thread(target=descend, args=(0, 7))
thread.start()
thread.join()
for number in range(50):  # each takes the memory of the last
    exec(f"def made_{number}(): mark(8)\nmade_{number}()\ndel made_{number}")
in_a_new_library()
