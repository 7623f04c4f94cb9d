# Bash completion for profd. It reads the commands, the flags and their values from --help.
# shellcheck shell=bash

_profd_offer() {
    mapfile -t COMPREPLY < <(compgen "${@:2}" -- "$1")
}

_profd_offer_paths() {
    compopt -o filenames 2>/dev/null
    _profd_offer "$@"
}

# Any user can choose these names, so they stay clear of compgen -W, which would expand them.
_profd_offer_names() {
    local name
    while IFS= read -r name; do
        printf -v name %q "$name"
        [[ $name != "$1"* ]] || COMPREPLY+=("$name")
    done < <("$2" names "$3" 2>/dev/null)
}

_profd() {
    local program=$1 word=$2 previous=$3 index help value
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ $previous == help ]]; then
        help=$("$program" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
        _profd_offer "$word" -W "$help --help --version"
        return
    fi
    for ((index = 2; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- ]]; then
            if declare -F _command_offset >/dev/null; then
                _command_offset $((index + 1))
            elif [[ $previous == -- ]]; then
                _profd_offer "$word" -c
            else
                _profd_offer_paths "$word" -f
            fi
            return
        fi
    done

    # Bash splits --flag=value at the sign.
    if [[ ${COMP_WORDS[COMP_CWORD]} == = ]]; then
        word='' previous=${COMP_WORDS[COMP_CWORD - 1]}
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    # One line for each flag: "-o, --output FILE".
    help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null |
        sed -En 's/^  (-.,|   ) (--[^ ]+( [^ ]+)?).*/\1 \2/p')
    value=$(awk -v flag="$previous" '$1 == flag "," || $1 == flag || $2 == flag && $1 ~ /,$/ {
        if ($NF !~ /^--/) print $NF }' <<<"$help")
    if [[ $value && ${COMP_WORDS[1]} =~ ^(record|top)$ && $previous =~ ^--(name|unit|container|pod)$ ]]; then
        _profd_offer_names "$word" "$program" "${previous#--}"
        return
    fi
    case $value in
    FILE*) _profd_offer_paths "$word" -f ;;
    DIR | PATH) _profd_offer_paths "$word" -d ;;
    PID*) _profd_offer "$word" -W "$(cd /proc && echo [0-9]*)" ;;
    *\|*) _profd_offer "$word" -W "${value//|/ }" ;;
    ?*) ;;
    *)
        if [[ $word == -* ]]; then
            _profd_offer "$word" -W "$(grep -o -- '--[a-z-]*' <<<"$help") --help"
        else
            _profd_offer_paths "$word" -f
        fi
        ;;
    esac
}

complete -F _profd profd
