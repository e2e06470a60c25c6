"""Counts the pages that each process reads back from swap, each second.

They include the neighbours that the kernel reads ahead, and the pages that zswap or zram held.
"""

load("@bpfsh/memory.star", "folio_pages")
load("@bpfsh/tables.star", "TOP_FLAG", "row_maker")
load("@bpfsh/tool.star", "has_kprobe", "setup")

tool = setup(interval = (1.0, "print every this many seconds"), **TOP_FLAG)

pages = maps.counter()
rows = row_maker(tool, ["pid", "comm"], order = ["pages"])

def count(number):
    pages[current.pid, current.task.group_leader.comm] += number

def report(tick):
    tool.rows(tick, rows(pages = pages.drain()))

if has_kprobe("swap_readpage"):  # before Linux 6.8
    tool.attach("kprobe:swap_readpage", lambda ctx: count(1))
else:
    tool.attach("kprobe:swap_read_folio", lambda ctx: count(folio_pages(ctx.folio)))
tool.run(report)
