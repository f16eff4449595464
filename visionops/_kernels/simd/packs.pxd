# One vocabulary over scalars and vectors of either precision, so that a loop is written once for all of them.
# Only fused_sum is fused, so with the rest every back end gives the same bits.

from libc.math cimport fma, fmaf
from libc.stdint cimport int32_t

from visionops._kernels.simd.primitives cimport *


cdef extern from "simd.h" nogil:
    ctypedef struct slab:  # several vf
        pass

    slab slab_splat(float a)
    slab slab_settled(slab a)
    slab slab_add(slab a, slab b)
    slab slab_sub(slab a, slab b)
    slab slab_mul(slab a, slab b)
    slab slab_fma(slab a, slab b, slab c)
    slab slab_div(slab a, slab b)
    slab slab_if_greater(slab a, slab b, slab x, slab y)
    slab slab_if_nan(slab a, slab x, slab y)
    slab slab_max(slab a, slab b)

ctypedef fused real:
    float
    double

ctypedef fused pack:
    float
    double
    vf
    vd
    slab

cdef union Real:  # a number in the precision of the pack that will use it, or an index riding in a lane
    float single
    double wide
    int32_t index


cdef inline int lane_bytes(const pack* _like) noexcept nogil:
    return 8 if pack is double or pack is vd else 4


cdef inline pack splat_real(Real value, const pack* _like) noexcept nogil:
    if pack is vf:
        return vf_splat(value.single)
    elif pack is slab:
        return slab_splat(value.single)
    elif pack is vd:
        return vd_splat(value.wide)
    elif pack is double:
        return value.wide
    else:
        return value.single


cdef inline pack splat(double value, const pack* like) noexcept nogil:
    cdef Real number
    if pack is double or pack is vd:
        number.wide = value
    else:
        number.single = <float>value
    return splat_real(number, like)


cdef inline pack splat_index(Py_ssize_t index, const pack* like) noexcept nogil:
    cdef Real number
    number.wide = 0
    number.index = <int32_t>index
    return splat_real(number, like)


cdef inline pack settled(pack a) noexcept nogil:
    """Pin a value in a register.

    Ends one term of a long sum. GCC would otherwise finish each vector of a slab in turn, and spill the weights.
    """
    if pack is slab:
        return slab_settled(a)
    else:
        return a


cdef inline pack plus(pack a, pack b) noexcept nogil:
    if pack is vf:
        return vf_add(a, b)
    elif pack is slab:
        return slab_add(a, b)
    elif pack is vd:
        return vd_add(a, b)
    else:
        return a + b


cdef inline pack minus(pack a, pack b) noexcept nogil:
    if pack is vf:
        return vf_sub(a, b)
    elif pack is slab:
        return slab_sub(a, b)
    elif pack is vd:
        return vd_sub(a, b)
    else:
        return a - b


cdef inline pack times(pack a, pack b) noexcept nogil:
    if pack is vf:
        return vf_mul(a, b)
    elif pack is slab:
        return slab_mul(a, b)
    elif pack is vd:
        return vd_mul(a, b)
    else:
        return a * b


cdef inline pack fused_sum(pack a, pack b, pack c) noexcept nogil:
    """Compute a*b + c"""
    if pack is vf:
        return vf_fma(a, b, c)
    elif pack is slab:
        return slab_fma(a, b, c)
    elif pack is vd:
        return vd_fma(a, b, c)
    elif pack is double:
        return fma(a, b, c)
    else:
        return fmaf(a, b, c)


cdef inline pack over(pack a, pack b) noexcept nogil:
    if pack is vf:
        return vf_div(a, b)
    elif pack is slab:
        return slab_div(a, b)
    elif pack is vd:
        return vd_div(a, b)
    else:
        return a / b


cdef inline pack if_greater(pack a, pack b, pack x, pack y) noexcept nogil:
    """Choose x where a > b, else y."""
    if pack is vf:
        return vf_select(vf_greater(a, b), x, y)
    elif pack is slab:
        return slab_if_greater(a, b, x, y)
    elif pack is vd:
        return vd_if_greater(a, b, x, y)
    else:
        return x if a > b else y


cdef inline pack if_nan(pack a, pack x, pack y) noexcept nogil:
    if pack is vf:
        return vf_select(vf_equal(a, a), y, x)
    elif pack is slab:
        return slab_if_nan(a, x, y)
    elif pack is vd:
        return vd_if_nan(a, x, y)
    else:
        return x if a != a else y


cdef inline pack larger(pack a, pack b) noexcept nogil:
    """Choose the larger, or b when either is NaN."""
    if pack is vf:
        return vf_max(a, b)
    elif pack is slab:
        return slab_max(a, b)
    elif pack is vd:
        return vd_max(a, b)
    else:
        return if_greater(a, b, a, b)


cdef inline pack smaller(pack a, pack b) noexcept nogil:
    """Choose the smaller, or b when either is NaN."""
    if pack is vf:
        return vf_min(a, b)
    elif pack is vd:
        return vd_min(a, b)
    else:
        return if_greater(b, a, a, b)


cdef inline void keep_largest(pack value, Py_ssize_t index, pack* best, pack* where, bint keeps_nan) noexcept nogil:
    """Keep the larger value, and note which it was.

    The first of equal values wins. With keeps_nan, the first NaN beats them all.
    """
    cdef pack here = splat_index(index, best)
    where[0] = if_greater(value, best[0], here, where[0])
    if keeps_nan:
        where[0] = if_nan(best[0], where[0], if_nan(value, here, where[0]))
        best[0] = if_nan(value, value, larger(value, best[0]))
    else:
        best[0] = larger(value, best[0])
