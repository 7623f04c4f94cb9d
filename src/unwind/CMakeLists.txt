profd_layer(unwind USES object process HEADERS libdw)
target_include_directories(profd_unwind PUBLIC ${PROJECT_SOURCE_DIR}/bpf)
