# The toolchain that `./dev` installs, outside the checkout.
name: shardwright
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build and lint
  - bazel=7.7.1
  - buildifier
  - clangxx=21.1.8
  - clang-tools=21.1.8
  - lld=21
  - lit
  - ruff
  - mypy
  # Compiler and runtime libraries
  - mlir=21.1.8
  - llvmdev=21.1.8
  - fmt
  - gtest
  - nlohmann_json
  - onednn
  - openmpi
  # CUDA headers and NVRTC; none of them needs a GPU
  - cuda-version=13.0
  - cuda-nvrtc-dev
  - cuda-cudart-dev
  - cuda-driver-dev
  - libcublas-dev
  - nccl
  # Python
  - python=3.12
  - pytorch-cpu=2.10
  - transformers
  - safetensors
  - pytest
