# Finds the tools and libraries that the build needs, wherever Debian, Ubuntu or Fedora keeps them.

# Stops, and names the package that has `what`.
function(profd_lacks what debian)
    set(lists ${PROJECT_SOURCE_DIR}/scripts/packages)
    file(STRINGS ${lists}/build.txt choices REGEX "^${debian} \\|")
    file(STRINGS ${lists}/fedora-names.txt fedora REGEX "^${debian} ")
    if(choices)
        string(REPLACE "|" "or" debian "${choices}")
    endif()
    set(cure "install ${debian} on Debian or Ubuntu")
    if(fedora MATCHES " ([^ ]+)$")
        string(APPEND cure ", or ${CMAKE_MATCH_1} on Fedora"
                           " (sudo scripts/install-packages build does so)")
    endif()
    message(FATAL_ERROR "profd needs ${what}: ${cure}")
endfunction()

find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
    profd_lacks(pkg-config pkgconf)
endif()

# Debian's package for a pkg-config name is libNAME-dev, but for these.
set(DEBIAN_PACKAGE_libcurl libcurl4-openssl-dev)
set(DEBIAN_PACKAGE_zlib zlib1g-dev)

# profd_find_package(NAME [VERSION])
# Makes the target PkgConfig::NAME.
function(profd_find_package name)
    string(JOIN ">=" wanted ${name} ${ARGN})
    pkg_check_modules(${name} QUIET IMPORTED_TARGET GLOBAL ${wanted})
    if(${name}_FOUND)
        return()
    elseif(DEFINED DEBIAN_PACKAGE_${name})
        profd_lacks(${wanted} ${DEBIAN_PACKAGE_${name}})
    endif()
    string(REGEX REPLACE "^lib" "" stem ${name})
    profd_lacks(${wanted} lib${stem}-dev)
endfunction()

# profd_find_program(VARIABLE DEBIAN_PACKAGE NAME PROBE SIGN [GLOB...])
# Takes the first program that prints SIGN when it is run with the argument PROBE: NAME on the PATH,
# or else the newest match of the globs. -DVARIABLE=PATH names another.
function(profd_find_program variable debian name probe sign)
    file(GLOB others ${ARGN} /usr/sbin/${name})
    list(SORT others COMPARE NATURAL ORDER DESCENDING)
    find_program(on_path ${name} NO_CACHE)
    foreach(program IN LISTS ${variable} on_path others)
        execute_process(COMMAND ${program} ${probe} OUTPUT_VARIABLE output ERROR_VARIABLE output)
        if(output MATCHES "${sign}")
            set(${variable} ${program} PARENT_SCOPE)
            # A path with a version in it goes away in an upgrade.
            set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${program})
            return()
        endif()
    endforeach()
    profd_lacks("a working ${name}" ${debian})
endfunction()

profd_find_program(BPF_CLANG clang clang --print-targets " bpf " /usr/bin/clang-[0-9]*)
# Ubuntu's is a script that fails without the running kernel's tools. Those of any kernel will do.
profd_find_program(BPFTOOL bpftool bpftool "gen;help" "gen object" /usr/lib/linux-tools/*/bpftool)
profd_find_program(PROTOC_C protobuf-c-compiler protoc-c --version "protobuf-c")

# Debian keeps the headers in a folder of their own, and Fedora among the rest.
find_library(LIBIBERTY libiberty.a)
find_path(LIBIBERTY_HEADERS demangle.h PATH_SUFFIXES libiberty)
if(NOT LIBIBERTY OR NOT LIBIBERTY_HEADERS)
    profd_lacks("libiberty.a and demangle.h" libiberty-dev)
endif()
