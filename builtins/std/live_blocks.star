"""Remembers millions of blocks of memory until they are freed, and adds them up by site.

A block belongs to a heap, which is any `HEAP` but zeros. A site is a stack in one heap.

The kernel's hash takes about 100 bytes for an entry. So most blocks are in an array of buckets, at
16 bytes each, and only those that find their bucket full go in a hash.
"""

HEAP = btf.struct("heap", {"id": btf.u64, "born": btf.u64, "generation": btf.u64})

_SLOTS = 32  # in a bucket
_SLOT = btf.struct("slot", {"address": btf.u64, "site": btf.u32, "size": btf.u32})
BLOCK = btf.struct("block", {"site": btf.u64, "size": btf.u64})
_SITE = btf.struct("site", {"heap": HEAP, "bytes": btf.s64, "blocks": btf.s64})
_PLACE = btf.struct("place", {"heap": HEAP, "address": btf.u64})
_GROWS_AS_NEEDED = 1  # BPF_F_NO_PREALLOC

def block_table(most_blocks, most_sites, may_allocate):
    """Makes the table. Unless `may_allocate`, its probes never cause an allocation in the kernel.

    For probes it has `.site(heap, stack, name)`, `.put(heap, address, block)`,
    `.take(heap, address)` and `.size_of(heap, address)`. A block has a `.site` and a `.size`, and
    the site of a missing one is 0. The script has `.sites()`, `.drop(heaps)` and `.untracked`.
    """

    def new_hash(entries, **types):
        flags = _GROWS_AS_NEEDED if may_allocate else 0
        return maps.new("hash", max_entries = entries, flags = flags, **types)

    buckets = most_blocks // _SLOTS + 1
    taken = maps.array(value = btf.u32, max_entries = buckets)  # a bit for each slot
    slots = maps.array(value = _SLOT, max_entries = buckets * _SLOTS)

    # With as many blocks as slots, 7% of them find their bucket full.
    spilled = new_hash(most_blocks // 10 + 64, key = _PLACE, value = BLOCK)
    sites = new_hash(most_sites, key = btf.u32, value = _SITE)
    labels, site_ids = new_hash(most_sites, key = btf.u32), new_hash(most_sites, value = btf.u32)
    last_id = maps.array(value = btf.u32)
    untracked = maps.stats()
    dropped = {"blocks": 0}

    def site(heap, stack, name):
        """Two threads may each make a site for one stack, which only the script has to add up."""
        id = site_ids[heap, stack]
        if not id:
            id = (last_id.fetch_add(0, 1) + 1) & 0xffffffff
            labels[id] = struct(stack = stack, name = name)
            if id not in labels:
                return 0
            sites[id] = struct(heap = heap, bytes = 0, blocks = 0)
            if id not in sites:
                return 0
            site_ids[heap, stack] = id
        return id

    def bucket_of(heap, address):
        mixed = (address + heap.id * 0x9e3779b97f) * 0xd6e8feb86659fd93 & 0xffffffffffffffff
        return ((mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> 32 & 0xffffffff) % buckets

    def claim(bucket):
        for index in range(bucket * _SLOTS, (bucket + 1) * _SLOTS):
            bit = 1 << index % _SLOTS
            if not taken[bucket] & bit and not taken.fetch_or(bucket, bit) & bit:
                return index
        return -1

    def release(index):
        slots[index].site = 0
        slots[index].address = 0
        taken[index // _SLOTS] &= 0xffffffff ^ 1 << index % _SLOTS

    def find(heap, address):
        bucket = bucket_of(heap, address)
        for index in range(bucket * _SLOTS, (bucket + 1) * _SLOTS):
            if not taken[bucket] >> index % _SLOTS:
                break
            if slots[index].address == address and sites[slots[index].site].heap == heap:
                return index
        return -1

    def put(heap, address, block):
        index = claim(bucket_of(heap, address)) if block.site and block.size < 1 << 32 else -1
        if index >= 0:
            slots[index].size = block.size
            slots[index].site = block.site
            slots[index].address = address
        elif block.site:
            spilled[heap, address] = struct(site = block.site, size = block.size)
        if index >= 0 or (heap, address) in spilled:
            sites[block.site].bytes += block.size
            sites[block.site].blocks += 1
        else:
            untracked.add(block.size)

    def take(heap, address):
        if not address:
            return struct(site = 0, size = 0)
        index = find(heap, address)
        if index >= 0:
            site, size = slots[index].site, slots[index].size
            release(index)
        elif (heap, address) in spilled:
            block = spilled.pop((heap, address))
            site, size = block.site, block.size
        else:
            site, size = 0, 0
        if site:
            sites[site].bytes -= size
            sites[site].blocks -= 1
        return struct(site = cast(site, btf.u64), size = cast(size, btf.u64))

    def size_of(heap, address):
        index = find(heap, address)
        return slots[index].size if index >= 0 else spilled[heap, address].size

    def sweep():
        for bucket in range(buckets):
            if taken[bucket]:
                for index in range(bucket * _SLOTS, (bucket + 1) * _SLOTS):
                    owner = slots[index].site
                    if owner and owner not in sites:
                        release(index)
        for place, block in spilled.items():
            if block.site not in sites:
                spilled.pop(place)

    def described(some):
        return [
            struct(heap = each.heap, bytes = each.bytes, blocks = each.blocks, label = labels[id])
            for id, each in some
            if each.blocks
        ]

    def drop(heaps):
        """Forgets heaps that no probe uses any more, and returns their sites."""
        gone = {id: each for id, each in sites.items() if each.heap in heaps}
        if not gone:
            return []
        found = described(gone.items())
        for key, id in site_ids.items():
            if id in gone:
                site_ids.pop(key, None)
        for id, each in gone.items():
            sites.pop(id)
            labels.pop(id)
            dropped["blocks"] += each.blocks
        if dropped["blocks"] > most_blocks // 16:
            dropped["blocks"] = 0
            program(sweep, "rawtracepoint").run()
        return found

    return struct(
        site = site,
        put = put,
        take = take,
        size_of = size_of,
        sites = lambda: described(sites.items()),
        drop = drop,
        untracked = untracked,
    )
