"""Casts between addresses and pointers to the kernel's structs, for probes."""

def as_struct(pointer, name):
    """A pointer or an address as a pointer to the kernel's `struct NAME`."""
    return cast(pointer, btf.pointer(btf.kernel["struct " + name]))

def address_of(pointer):
    """A pointer as a number, such as a map's key."""
    return cast(pointer, btf.u64)
