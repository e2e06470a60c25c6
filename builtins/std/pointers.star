"""A short way to give an address the type of one of the kernel's structs."""

def as_struct(pointer, name):
    """A pointer or an address as a pointer to the kernel's `struct NAME`."""
    return cast(pointer, btf.pointer(btf.kernel["struct " + name]))
