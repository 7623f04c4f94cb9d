profd_layer(daemon PACKAGES libsystemd HEADERS libmicrohttpd USES
    output
    recorder
    report
)
