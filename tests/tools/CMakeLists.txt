# Programs that the end-to-end tests and the benchmarks run.
add_executable(unwind_stopped unwind_stopped.c stopped.c)
target_link_libraries(unwind_stopped PRIVATE profd_rules)

add_executable(single_step single_step.c stopped.c)
target_link_libraries(single_step PRIVATE profd_rules)

add_executable(compare_cfi compare_cfi.c)
target_link_libraries(compare_cfi PRIVATE profd_rules PkgConfig::libdw)

add_executable(compare_derived compare_derived.c)
target_link_libraries(compare_derived PRIVATE profd_rules)

add_executable(decode decode.c)
target_link_libraries(decode PRIVATE profd_probe)

add_executable(replay replay.c)
target_include_directories(replay PRIVATE ../unit)
target_link_libraries(replay PRIVATE profd_recorder profd_worker_sandboxed)
add_test(NAME replay COMMAND replay)

add_executable(find_thread_local find_thread_local.c)
target_link_libraries(find_thread_local PRIVATE profd_runtime)

add_executable(recover_python recover_python.c)
target_link_libraries(recover_python PRIVATE profd_runtime)

add_executable(go_heap_layout go_heap_layout.c)
target_link_libraries(go_heap_layout PRIVATE profd_rules)

add_executable(add_moments add_moments.c)
target_link_libraries(add_moments PRIVATE profd_profile)
