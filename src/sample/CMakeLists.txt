profd_layer(sample USES bpf site)
