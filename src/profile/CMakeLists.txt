profd_layer(profile PACKAGES zlib)
profd_protos(profd_profile profile.proto)
