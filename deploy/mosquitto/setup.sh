#!/bin/sh
# Makes a broker's certificates, and adds accounts one at a time. It overwrites nothing.
set -eu
umask 077
export LC_ALL=C

fail() {
    printf '%s\n' "$*" >&2
    exit 2
}

usage() {
    fail "usage: $0 FOLDER certificates HOST...    (the first HOST goes into the accounts' URLs)
       $0 FOLDER coordinator NAME ID
       $0 FOLDER node NAME
       $0 FOLDER reader NAME"
}

certificates() {
    names=
    for host; do
        case $host in
            '' | *[!A-Za-z0-9.-]*) fail "'$host' is no host name or IPv4 address" ;;
            *[!0-9.]*) names="$names,DNS:$host" ;;
            *) names="$names,IP:$host" ;;
        esac
    done
    for name in ca.key ca.crt host broker accounts; do
        [ ! -e "$folder/$name" ] || fail "$folder/$name exists already"
    done
    new_key="openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650"
    mkdir "$work/broker" "$work/accounts"
    {
        $new_key -subj "/CN=meritnet authority" -keyout "$work/ca.key" -out "$work/ca.crt" \
            -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign \
            -addext subjectKeyIdentifier=hash &&
            # clientAuth lets the servers of a cluster prove themselves to each other.
            $new_key -subj "/CN=meritnet broker" -CA "$work/ca.crt" -CAkey "$work/ca.key" \
                -keyout "$work/broker/server.key" -out "$work/broker/server.crt" \
                -addext "subjectAltName=${names#,}" -addext extendedKeyUsage=serverAuth,clientAuth \
                -addext authorityKeyIdentifier=keyid
    } 2>"$work/log" || fail "openssl failed: $(cat "$work/log")"
    echo "$1" >"$work/host"
    : >"$work/broker/passwords"
    # Mosquitto may take an ACL file without a rule for no ACLs. This rule binds only anonymous clients.
    echo "topic deny #" >"$work/broker/acl"
    chmod 644 "$work/ca.crt"
    (umask 022 && mkdir -p "$folder")
    mv "$work/ca.key" "$work/ca.crt" "$work/host" "$work/broker" "$work/accounts" "$folder"
    echo "give $folder/ca.crt to every party"
}

# Each account gets its own lines, since a `pattern` would apply to the accounts of every role.
# Jobs and the keys of rounds travel on down/+/node, and customers' answers on down/+/reader. An account
# receives those of its whole role, but each is encrypted to one party.
rules() {
    case $role in
        coordinator) printf 'topic %s meritnet/+/%s\n' \
            readwrite "results/$id/+" readwrite "weights/$id" write "down/$id/#" \
            read "up/$id/+" read "up/any/+" write "up/$id/node" ;;
        node) printf 'topic %s meritnet/+/%s\n' \
            read "results/+/+" read "weights/+" read "down/+/status" \
            read "down/+/task/#" read "down/+/node/#" write "up/+/node" ;;
        reader) printf 'topic %s meritnet/+/%s\n' \
            read "results/+/+" read "weights/+" read "down/+/status" \
            read "down/+/reader/#" write "up/+/reader" ;;
    esac
}

account() {
    name=$1 id=${2-}
    case $name in '' | -* | *[!A-Za-z0-9_-]*) fail "a name has only letters, digits, _ and inner -" ;; esac
    if [ "$role" = coordinator ]; then
        case ${#id}:$id in
            52:*[!a-z2-7]*) false ;;
            52:*) true ;;
            *) false ;;
        esac || fail "'$id' is no coordinator's id; \`meritnet id --config CONFIG\` prints it"
    fi
    [ -f "$folder/broker/passwords" ] || fail "make the certificates first: $0 $folder certificates HOST"
    file=$folder/accounts/$name.env
    if [ -e "$file" ] || grep -q "^$name:" "$folder/broker/passwords"; then
        fail "the account $name exists already"
    fi
    password=$(openssl rand -hex 24)
    # Hashed in a file, so that the password never shows in the process list.
    echo "$name:$password" >"$work/password"
    mosquitto_passwd -U "$work/password"
    { printf '\nuser %s\n' "$name" && rules; } >>"$folder/broker/acl"
    cat "$work/password" >>"$folder/broker/passwords"
    echo "MERITNET_BROKER=mqtts://$name:$password@$(cat "$folder/host"):8883" >"$file"
    echo "wrote $file; reload a running broker"
}

[ $# -ge 3 ] || usage
folder=$1 role=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
case $role:$# in
    certificates:*) certificates "$@" ;;
    coordinator:2 | node:1 | reader:1) account "$@" ;;
    *) usage ;;
esac
