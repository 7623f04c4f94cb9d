profd_layer(recorder USES
    profile
    runtime
    sample
    symbol
    unwind
    worker
)
