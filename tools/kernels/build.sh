#!/usr/bin/env bash
# Compiles sycl/kernels into sycl/kernels/built: a SPIR-V module for each kernel, and one PTX module for all.
# Needs micromamba on the first run, to fetch the compilers into $ARCLIGHT_TOOLCHAINS.
set -euo pipefail
export LC_ALL=C
cd "$(dirname "$0")/../.."

toolchains=${ARCLIGHT_TOOLCHAINS:-${XDG_CACHE_HOME:-$HOME/.cache}/arclight/toolchains}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/built"

# toolchain FOLDER PROGRAM PACKAGE...
toolchain() {
  [ -x "$1/bin/$2" ] || micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:3}"
}
dpcpp=$toolchains/dpcpp nvcc=$toolchains/nvcc
toolchain "$dpcpp" icpx dpcpp_linux-64=2025.3.2
toolchain "$nvcc" nvcc cuda-nvcc=12.9.86 cuda-cudart-dev=12.9.79

printf '#include "%s"\n' sycl/kernels/*.cpp >"$work/all.cpp"

# With early optimisations on, the SPIR-V bit-casts built-in variables, which aborts older Intel compilers.
# The driver optimises anyway. Unused arguments must stay, because the host passes them by position.
PATH=$dpcpp/bin:$PATH icpx -I. -O2 -Wall -Werror -fsycl -fsycl-device-only -fsycl-device-obj=llvmir -ffp-model=precise \
  -fno-sycl-instrument-device-code -fno-sycl-dead-args-optimization -fno-sycl-early-optimizations \
  "$work/all.cpp" -o "$work/all.bc"
"$dpcpp/bin/compiler/sycl-post-link" -split=kernel -symbols -o "$work/split.table" "$work/all.bc"
for symbol in "$work"/split_*.sym; do
  "$dpcpp/bin/compiler/llvm-spirv" --spirv-max-version=1.2 --spirv-ext=-all,+SPV_INTEL_subgroups,+SPV_KHR_integer_dot_product \
    "${symbol%.sym}.bc" -o "$work/built/$(sed 's/^_ZTS[0-9]*//' "$symbol").spv"
done

PATH=$nvcc/bin:$PATH nvcc -I. -std=c++17 -x cu -ptx -arch=compute_75 -ftz=true -prec-div=false -Werror all-warnings \
  "$work/all.cpp" -o "$work/built/all.ptx"
# nvcc declares its own version of PTX, which would shut out most drivers. Only one hint needs more than 7.4,
# and ptxas checks that nothing else does.
sed -i 's/^\.version .*/.version 7.4/; /\.pragma "used_bytes_mask/d' "$work/built/all.ptx"
"$nvcc/bin/ptxas" -arch=sm_75 "$work/built/all.ptx" -o /dev/null

gzip --best --no-name "$work"/built/*
sha256sum sycl/kernels/*.[ch]pp tools/kernels/build.sh >"$work/built/sources.sha256"
rm -rf sycl/kernels/built
mv "$work/built" sycl/kernels/built
