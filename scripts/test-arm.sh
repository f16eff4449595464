#!/usr/bin/env bash
# Compares the plugin with the aarch64 wheels of torch, torchvision and Pillow, under QEMU.
source scripts/aarch64.sh
# Without --no-deps, pip would follow torch's requirements for this machine, which include CUDA.
fetch torch --no-deps torch==2.9.1 torchvision==0.24.1 pillow tqdm typing_extensions sympy 'mpmath<1.4' filelock \
  networkx jinja2 markupsafe fsspec
export PYTHONPATH=$PYTHONPATH:$arm/torch

# torch chooses its kernels by CPU. docs/plugin.md lists the ops that are left to it on each.
run() {
  QEMU_CPU=$1 VISIONOPS_TEST_LEFT="deform_conv2d deform_conv2d_backward adjust_sharpness $2" \
    "${emulated[@]}" -m pytest -q -rs tests/plugin/test_smoke.py "${@:3}"
}
run neoverse-n1 "" "$@"
run max,sme=off,sve128=on "" "$@"
run max,sme=off,sve256=on "resize gaussian_blur adjust_saturation" "$@"

# cibuildwheel runs these on Arm too, against results that were stored on x86-64.
QEMU_CPU=neoverse-n1 "${emulated[@]}" -m pytest -q -rs tests/released
