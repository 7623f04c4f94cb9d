# cmake -D ROOT=src -D LAYER=folder -D USES=folder;... -P CheckIncludes.cmake
# Fails if a file of the layer includes one from a folder of ROOT that it does not use.
list(JOIN USES "|" allowed)
file(GLOB_RECURSE files ${ROOT}/${LAYER}/*.c ${ROOT}/${LAYER}/*.h)
foreach(file IN LISTS files)
    file(STRINGS ${file} lines REGEX "^ *# *include *[\"<]")
    foreach(line IN LISTS lines)
        string(REGEX MATCH "[\"<]([^\">]+)" header "${line}")
        set(header ${CMAKE_MATCH_1})
        if(header MATCHES "\\.\\./" OR
           (EXISTS ${ROOT}/${header} AND NOT header MATCHES "^(${LAYER}|${allowed})/"))
            message(SEND_ERROR "${file} includes ${header}, which is in no layer under USES in "
                               "src/${LAYER}/CMakeLists.txt")
        endif()
    endforeach()
endforeach()
