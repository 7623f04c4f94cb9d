profd_layer(profile USES base PACKAGES zlib)
profd_protos(profd_profile profile.proto)
