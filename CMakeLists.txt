cmake_minimum_required(VERSION 3.21)
project(profd VERSION 0.1.0 DESCRIPTION "Continuous profiler for Linux" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(PROFD_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(CTest)
include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/Layers.cmake)
include(cmake/Protobuf.cmake)

add_compile_definitions(_GNU_SOURCE PROFD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -fstack-protector-strong -ffunction-sections -fdata-sections)
add_link_options(LINKER:-z,relro,-z,now,--as-needed,--gc-sections)
if(PROFD_SANITIZE)
    add_compile_definitions(PROFD_SANITIZED)
    add_compile_options(-fsanitize=${PROFD_SANITIZE} -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${PROFD_SANITIZE})
endif()

# Lowest first: a layer may use only those before it.
add_subdirectory(src/base)
add_subdirectory(src/object)
add_subdirectory(src/process)
add_subdirectory(src/profile)
add_subdirectory(src/symbol)
add_subdirectory(src/worker)
add_subdirectory(src/output)
add_subdirectory(src/daemon)
add_subdirectory(src/cli)

if(BUILD_TESTING)
    add_subdirectory(tests/unit)
endif()
