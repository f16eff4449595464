/* Two more vector types, made the same way for every back end. packs.pxi declares them.
 *
 * vd is 8 doubles, left to the compiler to vectorise. slab is several vf side by side.
 */
#define SLAB_PARTS 4

typedef struct { double lane[LANES]; } vd;
typedef struct { vf part[SLAB_PARTS]; } slab;

#define EACH_PART for (int i = 0; i < SLAB_PARTS; i++)
#define VD(expression) { vd r; EACH_LANE r.lane[i] = (expression); return r; }
#define SLAB(expression) { slab r; EACH_PART r.part[i] = (expression); return r; }
#define ARITHMETIC(name, operator) \
    PRIMITIVE vd vd_##name(vd a, vd b) VD(a.lane[i] operator b.lane[i]) \
    PRIMITIVE slab slab_##name(slab a, slab b) SLAB(vf_##name(a.part[i], b.part[i]))

ARITHMETIC(add, +)
ARITHMETIC(sub, -)
ARITHMETIC(mul, *)
ARITHMETIC(div, /)

PRIMITIVE vd vd_splat(double a) VD(a)
/* Opaque, or GCC multiplies two splats as scalars and then pays to splat the product. */
PRIMITIVE slab slab_splat(float a) { vf v = vf_opaque(vf_splat(a)); SLAB(v) }
PRIMITIVE slab slab_settled(slab a) SLAB(vf_settled(a.part[i]))

/* a > b ? x : y */
PRIMITIVE vd vd_if_greater(vd a, vd b, vd x, vd y) VD(a.lane[i] > b.lane[i] ? x.lane[i] : y.lane[i])
PRIMITIVE slab slab_if_greater(slab a, slab b, slab x, slab y)
    SLAB(vf_select(vf_greater(a.part[i], b.part[i]), x.part[i], y.part[i]))
PRIMITIVE slab slab_max(slab a, slab b) SLAB(vf_max(a.part[i], b.part[i]))

/* a is NaN ? x : y */
PRIMITIVE vd vd_if_nan(vd a, vd x, vd y) VD(a.lane[i] != a.lane[i] ? x.lane[i] : y.lane[i])
PRIMITIVE slab slab_if_nan(slab a, slab x, slab y) SLAB(vf_select(vf_equal(a.part[i], a.part[i]), y.part[i], x.part[i]))

#undef VD
#undef SLAB
#undef ARITHMETIC
