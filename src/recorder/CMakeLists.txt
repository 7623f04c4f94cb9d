profd_layer(recorder USES
    object
    process
    profile
    runtime
    sample
    site
    symbol
    unwind
    worker/client
)
