#!/bin/sh
# Remakes the PTX beside each .cu file. The PTX is committed, so only those who change a kernel need nvcc.
# Usage: [NVCC=/path/to/nvcc] kernels/build.sh
set -eu

nvcc=$(command -v "${NVCC:-nvcc}") || {
    echo "nvcc not found: put it on PATH, or set NVCC" >&2
    exit 1
}
ptxas=$(dirname "$nvcc")/ptxas
kernels=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for source in "$kernels"/*.cu; do
    case $source in
        */control.cu) arch=90 ;;
        *) arch=75 ;;
    esac
    "$nvcc" --ptx -arch=compute_$arch -o "$scratch/new.ptx" "$source"
    # A driver refuses PTX newer than itself, and 8.0 is what CUDA 12.0 reads.
    sed 's/^\.version .*/.version 8.0/' "$scratch/new.ptx" >"$scratch/lowered.ptx"
    # ptxas rejects any instruction that the declared version lacks.
    "$ptxas" --compile-only -arch=sm_$arch -o "$scratch/check.cubin" "$scratch/lowered.ptx"
    cp "$scratch/lowered.ptx" "${source%.cu}.ptx"
done
