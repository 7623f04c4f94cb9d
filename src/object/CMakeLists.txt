profd_layer(object PACKAGES libdeflate libelf libzstd zlib)
