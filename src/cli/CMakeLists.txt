profd_layer(cli PACKAGES jansson USES
    daemon
    output
    process
    profile
    report
    recorder
    runtime
    sample
    site
    symbol
    worker/client
    worker/sandboxed
)

add_executable(profd main.c)
target_link_libraries(profd PRIVATE profd_cli)
set_target_properties(profd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS profd)
add_dependencies(profd profd_heap)
