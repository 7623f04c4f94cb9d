profd_layer(runtime USES object process sample unwind)
