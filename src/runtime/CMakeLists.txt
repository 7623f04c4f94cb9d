profd_layer(runtime USES code object process sample unwind PACKAGES jansson libdeflate)
