profd_layer(profile USES base PACKAGES libdeflate zlib)
profd_protos(profd_profile profile.proto)
