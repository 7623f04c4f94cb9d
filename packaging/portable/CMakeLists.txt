# What the portable archive adds to the program. `pack` puts them together.
add_executable(launcher launcher.c)
add_library(guard MODULE guard.c)
add_library(host_files MODULE host_files.c)
set_target_properties(guard host_files PROPERTIES PREFIX "")

# These two run before there is a C library, and nothing relocates the launcher.
foreach(target launcher guard)
    target_compile_options(${target} PRIVATE -ffreestanding -fno-stack-protector
                                             -fasynchronous-unwind-tables)
    target_link_options(${target} PRIVATE -nostdlib LINKER:--no-undefined)
endforeach()
set_target_properties(launcher PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_link_options(launcher PRIVATE -static -no-pie)

add_custom_target(portable DEPENDS profd launcher guard host_files)
