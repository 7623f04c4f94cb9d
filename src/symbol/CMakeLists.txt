profd_layer(symbol USES object profile PACKAGES libbpf)
