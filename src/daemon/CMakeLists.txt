profd_layer(daemon PACKAGES inih libmicrohttpd libsystemd USES
    output
    recorder
    report
)
