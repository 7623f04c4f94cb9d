profd_layer(report USES profile)
