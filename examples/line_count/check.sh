#!/usr/bin/env bash
# check.sh PROGRAM: compares line_count with wc, and gives it what it cannot read.
set -euo pipefail
export LC_ALL=C

scratch=$(mktemp -d)
trap 'chmod -R u+rwx "$scratch"; rm -rf "$scratch"' EXIT
program=("$(realpath "$1")")
cd "$scratch"
umask 022

# Permissions hold root back only once it has given up two capabilities.
((EUID != 0)) || program=(setpriv --{bounding-set,inh-caps}=-dac_override,-dac_read_search "${program[@]}")

# expect STATUS LAST_LINE COMPLAINTS [ARGUMENT...]
expect() {
    local status=0 output
    output=$("${program[@]}" "${@:4}" 2>"$scratch/errors") || status=$?
    diff <(printf '%s\n' "$1" "$2" "$3") <(printf '%s\n' $status "${output##*$'\n'}" "$(sort "$scratch/errors")")
}

by_wc() {
    local lines bytes
    read -r lines bytes < <(find "$1" -type f -exec cat {} + | wc -lc)
    echo "$(find "$1" -type f -printf x | wc -c) files, $lines lines, $bytes bytes"
}

echo "A large, real tree"
expect 0 "$(by_wc /usr/include)" "" /usr/include

echo "Awkward files, and symbolic links"
mkdir -p tree/empty tree/deep/er outside
printf 'one\ntwo\n' >tree/plain
printf 'no newline' >'tree/deep/a name'$'\n''with a newline'
printf 'nul\0\r\n' >tree/deep/er/binary
head -c 131072 /dev/zero | tr '\0' '\n' >tree/two_whole_blocks
touch tree/nothing
mkfifo tree/pipe
echo unseen >outside/file
ln -s plain tree/to_file
ln -s ../outside tree/to_directory
ln -s . tree/loop
ln -s nowhere tree/dangling
totals="5 files, 131075 lines, 131096 bytes"
expect 0 "$totals" "" tree
expect 0 "0 files, 0 lines, 0 bytes" "" tree/empty

echo "The current directory by default"
(cd tree && expect 0 "$totals" "")

echo "What cannot be read is named, and the rest is counted"
echo secret >tree/locked
chmod 000 tree/locked
expect 1 "$totals" "line_count: tree/locked: Permission denied" tree
rm -f tree/locked
chmod 000 tree/empty
expect 1 "$totals" "line_count: tree/empty: Permission denied" tree
chmod 444 outside
expect 1 "0 files, 0 lines, 0 bytes" "line_count: outside/file: Permission denied" outside

echo "Wrong arguments"
expect 1 "0 files, 0 lines, 0 bytes" "line_count: missing: No such file or directory" missing
expect 1 "0 files, 0 lines, 0 bytes" "line_count: tree/plain: Not a directory" tree/plain
expect 2 "" "Usage: line_count [DIR]" tree tree
