# What packs.pxd lacks, for LANES numbers of either precision.

ctypedef fused vector:
    vf
    vd

cdef union Reals:  # room for a vector of either precision
    vf singles
    vd doubles


cdef inline vector load_vector(const void* address, const vector* _like) noexcept nogil:
    if vector is vf:
        return vf_load(address)
    else:
        return vd_load(address)


cdef inline void store_vector(void* address, vector a) noexcept nogil:
    if vector is vf:
        vf_store(address, a)
    else:
        vd_store(address, a)


cdef inline vector gather_vector(const char* base, const int64_t* offsets, const vector* _like) noexcept nogil:
    if vector is vf:
        return vf_from_bits(gather_words(base, offsets, 4))
    else:
        return gather_doubles(base, offsets)


cdef inline vector rounded_down(vector a) noexcept nogil:
    if vector is vf:
        return vf_floor(a)
    else:
        return vd_floor(a)


cdef inline vi truncated_index(vector a) noexcept nogil:
    """Convert to integers. NaN, and what does not fit, give INT32_MIN."""
    if vector is vf:
        return vf_truncate(a)
    else:
        return vd_truncate(a)


cdef inline vi nearest_index(vector a) noexcept nogil:
    """Round halves to even. NaN, and what does not fit, give INT32_MIN."""
    if vector is vf:
        return vf_round(a)
    else:  # doubles of this size have no fraction, so the sum is rounded to a whole number
        return vd_truncate(vd_sub(vd_add(a, vd_splat(6755399441055744.0)), vd_splat(6755399441055744.0)))


cdef inline vector chosen(vm mask, vector a, vector b) noexcept nogil:
    """Choose a where the mask is set, else b."""
    if vector is vf:
        return vf_select(mask, a, b)
    else:
        return vd_if_greater(vd_from_int(vi_keep(mask, vi_splat(1))), vd_splat(0), a, b)


cdef inline vm is_greater(vector a, vector b) noexcept nogil:
    if vector is vf:
        return vf_greater(a, b)
    else:
        return vd_greater(a, b)


cdef inline vector add_product(vector a, vector b, vector total, bint fuses) noexcept nogil:
    return fused_sum(a, b, total) if fuses else plus(times(a, b), total)
