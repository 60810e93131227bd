load("@toolchain//:prefix.bzl", "PREFIX")
load("//build:cc.bzl", "sw_cc_binary", "sw_cc_test")

sw_cc_binary(
    name = "libkernels.so",
    testonly = True,
    srcs = ["kernels.cc"],
    linkshared = True,
)

sw_cc_test(
    name = "cpu_test",
    size = "small",
    srcs = [
        "cpu_test.cc",
        "grouped_product_test.cc",
    ],
    data = [":libkernels.so"],
    env = {"SHARDWRIGHT_POISON": "1"},
    deps = [
        "//runtime/cpu",
        "//tests/runtime/conformance",
    ],
)

sh_test(
    name = "mpi_test",
    srcs = ["mpirun.sh"],
    args = [
        "$(rootpath :cpu_test)",
        "--gtest_filter=Communicator*:Schedule*:CpuCommunicator*",
    ],
    data = [":cpu_test"],
    env = {
        "LSAN_OPTIONS": "detect_leaks=0",  # MPI frees little at exit.
        "SHARDWRIGHT_POISON": "1",
        "SHARDWRIGHT_TOOLCHAIN": PREFIX,
    },
)
