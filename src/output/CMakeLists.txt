profd_layer(output USES profile)
profd_protos(profd_output otlp.proto parca.proto pyroscope.proto)

# Only libcurl's headers: upload/libcurl.c loads the library when it is needed.
pkg_check_modules(libcurl REQUIRED QUIET libcurl)
target_include_directories(profd_output SYSTEM PUBLIC ${libcurl_INCLUDE_DIRS})
target_link_libraries(profd_output PUBLIC ${CMAKE_DL_LIBS})
