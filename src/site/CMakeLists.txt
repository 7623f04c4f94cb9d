profd_layer(site USES bpf PACKAGES jansson)
