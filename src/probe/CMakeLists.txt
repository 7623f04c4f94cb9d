profd_layer(probe USES object site symbol PACKAGES libdw HEADERS capstone)
