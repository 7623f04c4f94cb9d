# What the two sides of the trust boundary say to each other.
profd_layer(worker/protocol USES object site unwind)
