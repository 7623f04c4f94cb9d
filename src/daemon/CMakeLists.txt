profd_layer(daemon PACKAGES inih libsystemd HEADERS libmicrohttpd USES
    output
    recorder
    report
)
