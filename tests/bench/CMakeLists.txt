# The benchmarks' programs that use profd's own layers.
add_executable(report_day report_day.c)
target_link_libraries(report_day PRIVATE profd_profile)
add_executable(store_week store_week.c)
target_link_libraries(store_week PRIVATE profd_output)

add_executable(bench_derive derive.c)
target_link_libraries(bench_derive PRIVATE profd_rules)
