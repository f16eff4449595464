"""Asks the CPU what it can run. Built for the baseline, so it is safe to import anywhere."""

cdef extern from *:
    """
    #if defined(_M_X64)
    #include <intrin.h>
    #if defined(__GNUC__) || defined(__clang__)
    __attribute__((target("xsave")))
    #endif
    static unsigned saved_registers(void) { return (unsigned)_xgetbv(0); }
    static int probe_avx2(void) {
        const int fma_osxsave_avx = 1 << 12 | 1 << 27 | 1 << 28;
        int info[4];
        __cpuid(info, 0);
        if (info[0] < 7) return 0;
        __cpuid(info, 1);
        if ((info[2] & fma_osxsave_avx) != fma_osxsave_avx) return 0;
        if ((saved_registers() & 6) != 6) return 0; /* the OS must save the YMM registers */
        __cpuidex(info, 7, 0);
        return (info[1] & 0x128) == 0x128; /* AVX2, and BMI1 and BMI2, which /arch:AVX2 also emits */
    }
    static int probe_avx512(void) {
        const unsigned f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
        int info[4];
        if (!probe_avx2() || (saved_registers() & 0xe0) != 0xe0) return 0; /* and the mask and ZMM registers */
        __cpuidex(info, 7, 0);
        return ((unsigned)info[1] & f_dq_bw_vl) == f_dq_bw_vl;
    }
    static int probe_vbmi(void) {
        int info[4];
        if (!probe_avx512()) return 0;
        __cpuidex(info, 7, 0);
        return info[2] >> 1 & 1;
    }
    #elif defined(__x86_64__)
    /* These builtins check the OS's support too. */
    static int probe_avx2(void) {
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")
            && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    }
    static int probe_avx512(void) {
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")
            && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    }
    static int probe_vbmi(void) { return __builtin_cpu_supports("avx512vbmi"); }
    #else
    static int probe_avx2(void) { return 0; }
    static int probe_avx512(void) { return 0; }
    static int probe_vbmi(void) { return 0; }
    #endif

    #if defined(__aarch64__) || defined(_M_ARM64)
    #define IS_ARM64 1
    #else
    #define IS_ARM64 0
    #endif
    """
    bint probe_avx2()
    bint probe_avx512()
    bint probe_vbmi()
    bint IS_ARM64


def features():
    """Return what both the CPU and the OS support. "avx2" includes FMA, BMI1 and BMI2."""
    found = {"avx2": probe_avx2(), "avx512": probe_avx512(), "vbmi": probe_vbmi(), "neon": IS_ARM64}
    return {name for name, is_there in found.items() if is_there}
