/* The primitives of the warps' tiles. ../tiles.pxd declares and documents them. */
#ifndef VISIONOPS_TILES_H
#define VISIONOPS_TILES_H

#include "simd.h"
#include HEADER_OF(warp/VISIONOPS_ISA)

#endif
