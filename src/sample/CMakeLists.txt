profd_layer(sample USES base bpf probe)
