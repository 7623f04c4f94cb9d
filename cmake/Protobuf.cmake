profd_find_package(libprotobuf-c)

# profd_protos(TARGET NAME.proto...)
# Compiles files of proto/ into the target. It and its users include "proto/NAME.pb-c.h".
function(profd_protos target)
    set(generated ${PROJECT_BINARY_DIR}/generated)
    file(MAKE_DIRECTORY ${generated}/proto)
    foreach(file IN LISTS ARGN)
        get_filename_component(name ${file} NAME_WLE)
        set(source ${PROJECT_SOURCE_DIR}/proto/${name}.proto)
        set(outputs ${generated}/proto/${name}.pb-c.c ${generated}/proto/${name}.pb-c.h)
        add_custom_command(
            OUTPUT ${outputs}
            COMMAND ${PROTOC_C} -I ${PROJECT_SOURCE_DIR}/proto --c_out=${generated}/proto ${source}
            DEPENDS ${source}
            VERBATIM)
        target_sources(${target} PRIVATE ${outputs})
    endforeach()
    target_include_directories(${target} SYSTEM PUBLIC ${generated})
    target_link_libraries(${target} PUBLIC PkgConfig::libprotobuf-c)
endfunction()
