profd_layer(probe USES symbol PACKAGES libdw jansson HEADERS capstone)
