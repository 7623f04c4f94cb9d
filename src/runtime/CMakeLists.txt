profd_layer(runtime USES code object process rules sample unwind PACKAGES jansson libdeflate)
