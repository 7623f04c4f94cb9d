profd_layer(profile PACKAGES libdeflate)
