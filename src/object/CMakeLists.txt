profd_layer(object USES base PACKAGES libelf zlib)
