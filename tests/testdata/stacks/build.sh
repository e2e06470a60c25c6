#!/bin/sh
# Builds the programs of checks.star into the working directory.
set -e
from=$(dirname "$0")
cc="gcc -O0 -fno-omit-frame-pointer"
$cc -g -pie -fPIE -DFIRST=first -DSECOND=second -o pie "$from/calls.c"
# These two have different functions at the same addresses.
$cc -no-pie -DFIRST=old_a -DSECOND=old_b -o old "$from/calls.c"
$cc -no-pie -DFIRST=new_a -DSECOND=new_b -o new "$from/calls.c"
$cc -shared -fPIC -DNAME=red -o red.so "$from/plugin.c"
$cc -shared -fPIC -DNAME=tan -fno-builtin -o tan.so "$from/plugin.c"
objcopy --strip-all pie stripped
objcopy --only-keep-debug pie linked.debug
objcopy --strip-all --add-gnu-debuglink=linked.debug pie linked
CGO_ENABLED=0 go build -ldflags='-s -w' -o worker "$from/worker.go"
# These are for whole.star.
${CC:-gcc} -O2 -fomit-frame-pointer -pie -fPIE -Wl,-z,lazy -o whole "$from/whole.c"
${NM:-nm} --portability --radix=d --defined-only whole >whole.symbols
${CC:-gcc} -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -fno-inline -shared -fPIC -DNAME=bare -o bare.so "$from/plugin.c"
CGO_ENABLED=1 go build -C "$from/cgo" -buildvcs=false -o "$PWD/cgo" .
# A guest would give these the time of the host, which may make them look changed while they ran.
cp whole unforeseen
cp bare.so unforeseen.so
cp whole unforeseen_return
