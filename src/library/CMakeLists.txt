# libprofd: the public functions of this folder, with what they need of the layers below.
profd_layer(library USES object process symbol)
target_include_directories(profd_library PUBLIC ${PROJECT_SOURCE_DIR}/include)

# Both libraries are made of one object that holds only what those functions reach, and in which
# every other symbol is local, so that none can clash with a program's own.
set(object ${CMAKE_CURRENT_BINARY_DIR}/libprofd.o)
set(layers profd_process profd_symbol profd_rules profd_code profd_unwind profd_object profd_base)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profd.map)
file(STRINGS profd.map functions REGEX "^ +profd_")
string(REGEX MATCHALL "profd_[a-z_]+" functions "${functions}")
list(TRANSFORM functions PREPEND --require-defined= OUTPUT_VARIABLE roots)
list(TRANSFORM functions PREPEND --keep-global-symbol= OUTPUT_VARIABLE globals)
add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_LINKER} -r --gc-sections ${roots} -o ${object}
            $<TARGET_FILE:profd_library> ${archives} ${LIBIBERTY}
    COMMAND ${CMAKE_OBJCOPY} ${globals} ${object}
    DEPENDS profd_library ${layers} profd.map
    VERBATIM)
add_custom_target(libprofd_object DEPENDS ${object})

set(system_libraries dw elf deflate lzma z zstd xxhash pthread)
add_library(libprofd SHARED ${object})
add_library(libprofd_static STATIC ${object})
foreach(target libprofd libprofd_static)
    add_dependencies(${target} libprofd_object)
    set_target_properties(${target} PROPERTIES
        OUTPUT_NAME profd
        LINKER_LANGUAGE C
        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    target_link_libraries(${target} PRIVATE ${system_libraries})
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
set_target_properties(libprofd PROPERTIES EXPORT_NAME profd VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(libprofd_static PROPERTIES EXPORT_NAME static)
target_link_options(libprofd PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/profd.map)
# clang leaves a sanitizer's runtime for the program to link.
if(NOT PROFD_SANITIZE)
    target_link_options(libprofd PRIVATE LINKER:--no-undefined)
endif()

# include/profd/context.h needs no library.
add_library(libprofd_context INTERFACE)
set_target_properties(libprofd_context PROPERTIES EXPORT_NAME context)
target_link_options(libprofd_context INTERFACE LINKER:--export-dynamic-symbol=otel_thread_ctx_v1)

# Paths are relative to the package files, so an installed tree can be moved.
include(CMakePackageConfigHelpers)
file(RELATIVE_PATH include_from_pkgconfig
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN system_libraries " -l" private_libraries)
configure_file(profd.pc.in profd.pc @ONLY)
configure_file(profd-context.pc.in profd-context.pc @ONLY)
write_basic_package_version_file(profdConfigVersion.cmake COMPATIBILITY SameMajorVersion)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/profd)
install(TARGETS libprofd libprofd_static libprofd_context EXPORT profd
    LIBRARY COMPONENT library
    ARCHIVE COMPONENT library
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/profd TYPE INCLUDE COMPONENT library)
install(EXPORT profd NAMESPACE profd:: FILE profdConfig.cmake
    DESTINATION ${package_directory} COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/profdConfigVersion.cmake
    DESTINATION ${package_directory} COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/profd.pc ${CMAKE_CURRENT_BINARY_DIR}/profd-context.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
