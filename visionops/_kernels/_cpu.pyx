"""Asks the CPU what it can run. Built for the baseline, so it is safe to import anywhere."""

cdef extern from *:
    """
    #if defined(_M_X64)
    #include <intrin.h>
    static int probe_avx2(void) {
        const int fma_osxsave_avx = 1 << 12 | 1 << 27 | 1 << 28;
        int info[4];
        __cpuid(info, 0);
        if (info[0] < 7) return 0;
        __cpuid(info, 1);
        if ((info[2] & fma_osxsave_avx) != fma_osxsave_avx) return 0;
        if ((_xgetbv(0) & 6) != 6) return 0; /* the OS must save the YMM registers */
        __cpuidex(info, 7, 0);
        return (info[1] & 0x128) == 0x128; /* AVX2, and BMI1 and BMI2, which /arch:AVX2 also emits */
    }
    #elif defined(__x86_64__)
    /* These builtins check the OS's support too. */
    static int probe_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
    #else
    static int probe_avx2(void) { return 0; }
    #endif

    #if defined(__aarch64__) || defined(_M_ARM64)
    #define IS_ARM64 1
    #else
    #define IS_ARM64 0
    #endif
    """
    bint probe_avx2()
    bint IS_ARM64


def features():
    """What both the CPU and the OS support. "avx2" includes FMA."""
    return {name for name, is_there in [("avx2", probe_avx2()), ("neon", IS_ARM64)] if is_there}
