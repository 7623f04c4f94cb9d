profd_layer(profile USES base PACKAGES zlib)
