/* NEON has no gathers: it loads one lane at a time, which is what the plain C says. */
#include "portable.h"
