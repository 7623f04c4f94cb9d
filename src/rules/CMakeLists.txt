# Makes unwind rules from a file. It parses what any user controls, so only workers use it.
profd_layer(rules USES code object unwind)
