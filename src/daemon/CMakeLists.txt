profd_layer(daemon PACKAGES libsystemd HEADERS libmicrohttpd USES
    output
    process
    profile
    recorder
    report
    sample
    symbol
)
