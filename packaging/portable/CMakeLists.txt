# What the portable archive adds to the program. `pack` puts them together.
add_executable(launcher launcher.c)
add_library(guard MODULE guard.c)
add_library(host_files MODULE host_files.c)
set_target_properties(guard host_files PROPERTIES PREFIX "")

# These two run before there is a C library.
foreach(target launcher guard)
    target_compile_options(${target} PRIVATE -ffreestanding -fno-stack-protector
                                             -fasynchronous-unwind-tables)
    target_link_options(${target} PRIVATE -nostdlib LINKER:--no-undefined)
endforeach()
# Nothing relocates the launcher, and vector code would keep addresses in its data.
target_compile_options(launcher PRIVATE -fno-tree-vectorize)
target_link_options(launcher PRIVATE -static-pie)

add_custom_target(portable DEPENDS profd launcher guard host_files)
