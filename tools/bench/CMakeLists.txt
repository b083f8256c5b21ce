add_executable(bench_probe probe.cpp)
tensorctl_target_defaults(bench_probe)
target_link_libraries(bench_probe PRIVATE tensorctl::tensorctl)
