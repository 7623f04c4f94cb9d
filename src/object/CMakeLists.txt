profd_layer(object USES base PACKAGES libdeflate libelf libzstd zlib)
