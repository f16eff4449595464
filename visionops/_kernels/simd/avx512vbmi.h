/* AVX-512 with VBMI. What that adds is in permute/. */
#include "avx512.h"
