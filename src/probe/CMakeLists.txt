profd_layer(probe USES symbol PACKAGES libdw jansson)

# Capstone is loaded only by the worker that needs it: see decoder.h.
pkg_check_modules(capstone REQUIRED QUIET capstone)
target_include_directories(profd_probe SYSTEM PRIVATE ${capstone_INCLUDE_DIRS})
target_link_libraries(profd_probe PUBLIC ${CMAKE_DL_LIBS})
