# Programs that the end-to-end tests run.
add_executable(unwind_stopped unwind_stopped.c)
target_link_libraries(unwind_stopped PRIVATE profd_unwind)
