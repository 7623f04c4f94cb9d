# Reads machine code: what each instruction does, and from that the frame at each instruction.
profd_layer(code USES unwind)
