# The privileged side: it starts workers, hands them files, and checks what they answer.
profd_layer(worker/client USES object profile site symbol unwind worker/protocol HEADERS libdebuginfod)
