profd_layer(worker PACKAGES libseccomp USES
    object
    symbol
    unwind
)
