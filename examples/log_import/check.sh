#!/usr/bin/env bash
# check.sh LOG_IMPORT: it writes what awk would, however the log is saved, and stops where it should.
set -euo pipefail

program=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fails_with() {
    local message=$1
    shift
    if "$program" "$@" 2>error; then
        echo "succeeded, but should have said: $message" >&2
        return 1
    fi
    grep -qF "$message" error
}

# has_rows N: the two files hold the first N lines of the log.
has_rows() {
    head -n "$1" log | awk 'BEGIN { header = "host,time,request,status,bytes"; print header >"want.1"; print header >"want.2" }
        { printf "\"%s\",\"%s\",%s %s,%s,%s\n", $1, substr($4, 2, length($4) - 2), $5, $6, $7, $8 >($7 < 400 ? "want.1" : "want.2") }'
    cmp want.1 served
    cmp want.2 failed
}

lines=30000
seq $lines | awk '{ printf "192.0.2.%d - - [t%d] \"GET /%d\" %d %d\n", $1 % 250, $1, $1, $1 % 7 ? 200 : 404, $1 }' >log
"$program" log served failed
has_rows $lines

sed 's/$/\r/' log >saved.crlf
tr '\n' '\r' <log >saved.cr
{ printf '\xEF\xBB\xBF# A title\n\n' && sed 's/ /\t/; s/$/ "-" "curl"\n/' log | head -c -2; } >saved.loosely
for saved in saved.*; do
    "$program" "$saved" served failed
    has_rows $lines
done

sed '20001s/ "GET/ GET/; 25000s/.*/x/' saved.crlf >bad
fails_with 'line 20001: expected a request in quotes' bad served failed
has_rows 20000

printf '%s\n' '=a - - [t] "say \"b\", c" 200 -' >quoted
"$program" quoted served failed
[[ $(tail -n 1 served) == "\"'=a\",\"t\",\"say \\\"\"b\\\"\", c\",200,0" ]]

{ head -n 2 log && head -c 300000 /dev/zero | tr '\0' x; } >long
fails_with 'line 3: it is longer' long served failed
has_rows 2
fails_with 'cannot open' missing served failed
fails_with 'the same file' log ./log failed
[[ ! -w /dev/full ]] || fails_with 'cannot write /dev/full' log /dev/full failed

# Ctrl-C ends a log that has no end, after a whole row.
rm served
mkfifo endless
yes "$(head -n 1 log)" >endless &
"$program" endless served failed 2>error &
importer=$!
until [[ -f served && $(stat -c %s served) -gt 1000 ]]; do
    kill -0 $importer
    sleep 0.01
done
kill -INT $importer
status=0
wait $importer || status=$?
((status == 130))
grep -q interrupted error
(($(uniq served | wc -l) == 2))
