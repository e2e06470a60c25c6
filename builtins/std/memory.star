"""Questions for a probe to ask about pages of memory."""

def folio_pages(folio):
    """How many pages a `struct folio` has."""
    flags = cast(folio, btf.pointer(btf.u64))[0]
    if not flags >> btf.kernel.constant("PG_head") & 1:
        return 1
    return 1 << (folio._folio_order if hasattr(folio, "_folio_order") else folio._flags_1) % 32
