profd_layer(symbol USES object profile PACKAGES libbpf)
find_library(LIBIBERTY libiberty.a REQUIRED)
target_link_libraries(profd_symbol PUBLIC ${LIBIBERTY})
