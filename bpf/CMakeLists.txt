# Each NAME.bpf.c becomes NAME.skel.h, a CO-RE skeleton that holds the compiled programs.
profd_find_package(libbpf 1.0)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(architecture arm64)
else()
    set(architecture x86)
endif()
set(flags -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Wno-unused-function
          -D__TARGET_ARCH_${architecture} -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=.)
if(PROFD_WERROR)
    list(APPEND flags -Werror)
endif()
foreach(directory IN LISTS libbpf_INCLUDE_DIRS CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES)
    list(APPEND flags "-idirafter${directory}")
endforeach()

file(GLOB programs CONFIGURE_DEPENDS *.bpf.c)
file(GLOB headers CONFIGURE_DEPENDS *.h)
foreach(program IN LISTS programs)
    get_filename_component(name ${program} NAME_WE)
    # Linking drops the DWARF and keeps the BTF.
    add_custom_command(OUTPUT ${name}.skel.h
        COMMAND ${BPF_CLANG} ${flags} -c ${program} -o ${name}.debug.o
        COMMAND ${BPFTOOL} gen object ${name}.o ${name}.debug.o
        COMMAND ${BPFTOOL} gen skeleton ${name}.o name ${name}_bpf > ${name}.skel.h
        DEPENDS ${program} ${headers}
        VERBATIM)
    list(APPEND skeletons ${name}.skel.h)
endforeach()
add_custom_target(bpf_skeletons DEPENDS ${skeletons})

add_library(profd_bpf INTERFACE)
add_dependencies(profd_bpf bpf_skeletons)
target_include_directories(profd_bpf INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(profd_bpf SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(profd_bpf INTERFACE PkgConfig::libbpf)
