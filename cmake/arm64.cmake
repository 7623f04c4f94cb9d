# Cross-builds for arm64 with Debian's gcc-aarch64-linux-gnu: scripts/build arm64.
# The libraries come from the directory that $PROFD_SYSROOT names.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)

# Cached, as CMake reads this file again whenever the build changes.
set(PROFD_SYSROOT "$ENV{PROFD_SYSROOT}" CACHE PATH "Debian's arm64 packages, unpacked")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PROFD_SYSROOT)
set(ENV{PKG_CONFIG_LIBDIR}
    ${PROFD_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${PROFD_SYSROOT}/usr/share/pkgconfig)
if(PROFD_SYSROOT)
    set(CMAKE_SYSROOT ${PROFD_SYSROOT})
    set(ENV{PKG_CONFIG_SYSROOT_DIR} ${PROFD_SYSROOT})
    set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
    set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
    set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
endif()
