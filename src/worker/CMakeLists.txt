profd_layer(worker PACKAGES libseccomp USES
    object
    probe
    symbol
    unwind
)
