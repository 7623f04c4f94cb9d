# Programs that the end-to-end tests run.
add_executable(unwind_stopped unwind_stopped.c)
target_link_libraries(unwind_stopped PRIVATE profd_rules)

add_executable(compare_cfi compare_cfi.c)
target_link_libraries(compare_cfi PRIVATE profd_rules PkgConfig::libdw)
