profd_layer(runtime USES sample unwind)
