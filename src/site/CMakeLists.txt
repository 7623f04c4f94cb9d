profd_layer(site PACKAGES jansson)
