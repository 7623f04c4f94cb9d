# Turns a command's --help into roff. With as_keys=1, only its flags, written as config keys.

# Awks disagree on what two backslashes in a replacement give, but all keep a single one.
function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    sub(/^ +/, "", text)
    return "\\&" text
}

function begin(name, heading) {
    section = name
    if (!as_keys)
        print heading
}

NR == 1 { begin("usage", ".SH SYNOPSIS\n.nf"); sub(/^Usage:/, "") }
section == "usage" && /^$/ { begin("description", ".fi\n.SH DESCRIPTION"); next }
/^Flags:$/ { begin("flags", ".SH OPTIONS"); next }
/^Examples:$/ { begin("examples", ".SH EXAMPLES"); next }

section == "flags" && /^  (-.,|   ) --/ {
    sub(/^ +/, "")
    head = $0
    sub(/  .*/, "", head)
    $0 = substr($0, length(head) + 1)
    hidden = as_keys && head ~ /--(config|check)( |$)/
    if (as_keys) {
        sub(/^(-., )?--/, "", head)
        if (!sub(/ /, " = ", head))
            head = head " = true|false"
    }
    if (!hidden)
        print ".TP\n\\fB" escaped(head) "\\fR"
}

hidden && section == "flags" || as_keys && section != "flags" { next }
/^$/ { gap = section == "description"; next }

section == "examples" {
    sub(/^ +/, "")
    example = $0
    sub(/  .*/, "", example)
    print ".TP\n\\fB" escaped(example) "\\fR\n" escaped(substr($0, length(example) + 1))
    next
}

{
    if (gap && section == "description")
        print ".PP"
    else if (section == "description" && /^ /)
        print ".br"
    gap = 0
    print escaped($0)
}
