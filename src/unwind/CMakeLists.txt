profd_layer(unwind USES object process PACKAGES libdw)
target_include_directories(profd_unwind PUBLIC ${PROJECT_SOURCE_DIR}/bpf)
