profd_layer(process USES object PACKAGES jansson)
