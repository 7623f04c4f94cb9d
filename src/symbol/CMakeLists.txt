profd_layer(symbol USES object profile rules PACKAGES libbpf libdw liblzma)
target_include_directories(profd_symbol SYSTEM PRIVATE ${LIBIBERTY_HEADERS})

# libiberty has an xcalloc() and more of its own, so the linker must come to it after the base layer.
target_link_libraries(profd_base INTERFACE ${LIBIBERTY})
