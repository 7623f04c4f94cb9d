# profd_layer(FOLDER [USES folder...] [PACKAGES pkg-config-name...] [HEADERS pkg-config-name...])
# Builds the C files below src/FOLDER into the static library profd_FOLDER, with _ for /. They may
# include only from that folder, from base and from USES, which must be lower layers. HEADERS are
# packages that it loads at run time, through base/shared_library.h.
function(profd_layer folder)
    cmake_parse_arguments(ARG "" "" "USES;PACKAGES;HEADERS" ${ARGN})
    string(REPLACE / _ name ${folder})
    if(NOT folder STREQUAL base)
        list(APPEND ARG_USES base)
    endif()
    file(GLOB_RECURSE files CONFIGURE_DEPENDS *.c *.h)
    set(sources ${files})
    list(FILTER sources EXCLUDE REGEX "/main\\.c$|\\.h$")

    set(check ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CheckIncludes.cmake)
    add_custom_command(OUTPUT includes.checked
        COMMAND ${CMAKE_COMMAND} -D ROOT=${PROJECT_SOURCE_DIR}/src -D LAYER=${folder}
                -D "USES=${ARG_USES}" -P ${check}
        COMMAND ${CMAKE_COMMAND} -E touch includes.checked
        DEPENDS ${files} ${check}
        COMMENT "Checking the includes of ${folder}"
        VERBATIM)

    add_library(profd_${name} STATIC ${sources} includes.checked)
    target_include_directories(profd_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
    foreach(layer IN LISTS ARG_USES)
        string(REPLACE / _ target profd_${layer})
        if(NOT TARGET ${target})
            message(FATAL_ERROR "${folder} cannot use ${layer}, which is not a layer below it")
        endif()
        target_link_libraries(profd_${name} PUBLIC ${target})
    endforeach()
    foreach(package IN LISTS ARG_PACKAGES)
        profd_find_package(${package})
        target_link_libraries(profd_${name} PUBLIC PkgConfig::${package})
    endforeach()
    foreach(package IN LISTS ARG_HEADERS)
        profd_find_package(${package})
        target_include_directories(profd_${name} SYSTEM PUBLIC ${${package}_INCLUDE_DIRS})
    endforeach()
endfunction()
