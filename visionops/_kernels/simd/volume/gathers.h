/* The primitives of the volume family. ../gathers.pxd declares and documents them. */
#ifndef VISIONOPS_GATHERS_H
#define VISIONOPS_GATHERS_H

#include "simd.h"
#include HEADER_OF(volume/VISIONOPS_ISA)

#endif
