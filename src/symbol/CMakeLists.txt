profd_layer(symbol USES object profile rules PACKAGES libbpf libdw liblzma)

# libiberty has an xcalloc() and more of its own, so the linker must come to it after the base layer.
find_library(LIBIBERTY libiberty.a REQUIRED)
target_link_libraries(profd_base INTERFACE ${LIBIBERTY})
