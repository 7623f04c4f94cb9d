profd_layer(unwind USES process PACKAGES libdw)
target_include_directories(profd_unwind PUBLIC ${PROJECT_SOURCE_DIR}/bpf)
