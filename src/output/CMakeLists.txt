profd_layer(output USES profile PACKAGES jansson HEADERS libcurl)
profd_protos(profd_output otlp.proto parca.proto pyroscope.proto)
