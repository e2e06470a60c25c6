# Builds loads.c as $OUT. Beside it, $OUT.d/N has version N of its library, and 1 is on its rpath.
set -e
for version in 1 2 3; do
	mkdir -p "$OUT.d/$version"
	gcc -g -shared -fPIC -DVERSION=$version plugin.c -Wl,-soname,libbpfshplug.so -o "$OUT.d/$version/libbpfshplug.so"
done
gcc -g -shared -fPIC -DVERSION=4 plugin.c -o "$OUT.d/libbpfshlate.so.4"
gcc -shared -fPIC -DVERSION=5 plugin.c -o "$OUT.d/libbpfshlate.so.5"
gcc -g -pthread loads.c "$OUT.d/1/libbpfshplug.so" -Wl,--enable-new-dtags,-rpath,"$OUT.d/1" -o "$OUT"
