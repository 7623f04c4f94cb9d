# The sampler that `record --heap` preloads. It runs in other people's programs, under any glibc or
# musl, so it takes none of profd's code and none of its sanitizers.
set_property(DIRECTORY PROPERTY LINK_OPTIONS "")
add_library(profd_heap MODULE hooks.c lottery.c sampled.c symbols.c)
target_include_directories(profd_heap PRIVATE ${PROJECT_SOURCE_DIR}/src)
# Its hooks are tail calls, and exceptions pass through it.
target_compile_options(profd_heap PRIVATE -O2 -fasynchronous-unwind-tables -ffreestanding
    -fno-sanitize=all -fno-stack-protector -fno-lto -U_FORTIFY_SOURCE -mgeneral-regs-only
    $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},aarch64>:-mno-outline-atomics>)
# symbols.c needs the first two.
target_link_options(profd_heap PRIVATE LINKER:-z,separate-code LINKER:--hash-style=both
    -nostdlib LINKER:-z,relro,-z,now,-z,nodelete,--no-undefined,-soname,libprofd-heap.so)
# Plain libc.so would add a need for glibc's loader, which musl cannot meet.
target_link_libraries(profd_heap PRIVATE -l:libc.so.6)
set_target_properties(profd_heap PROPERTIES
    OUTPUT_NAME profd-heap LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The path is the same on every distribution, as services name it.
install(TARGETS profd_heap LIBRARY DESTINATION lib/profd)
