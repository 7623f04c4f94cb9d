# The side that parses files, without privileges and under a seccomp filter.
profd_layer(worker/sandboxed USES object probe rules runtime symbol unwind worker/protocol PACKAGES libseccomp)
