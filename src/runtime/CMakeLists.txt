profd_layer(runtime USES code object process sample unwind)
