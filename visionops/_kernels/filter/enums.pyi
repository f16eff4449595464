"""enums.pxd has the values and their meanings."""

class Kernel(int): ...

BOX_KERNEL: Kernel
TRIANGLE_KERNEL: Kernel
HAMMING_KERNEL: Kernel
CUBIC_KERNEL: Kernel
LANCZOS_KERNEL: Kernel
MKS2013_KERNEL: Kernel
MKS2021_KERNEL: Kernel

class Summing(int): ...

FUSED_REMAINDER: Summing
FUSED_SUMS: Summing
UNFUSED_SUMS: Summing
