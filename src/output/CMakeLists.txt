profd_layer(output USES profile)
