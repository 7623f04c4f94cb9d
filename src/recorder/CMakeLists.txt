profd_layer(recorder USES
    profile
    sample
    symbol
    unwind
    worker
)
