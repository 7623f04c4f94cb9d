profd_layer(probe USES code object site symbol unwind PACKAGES libdw)
