// Package modules holds the modules whose members come from several packages.
package modules

import "github.com/bpfsh/bpfsh/internal/script/api"

// Maps is the maps module.
var Maps = api.NewModule(api.Doc{
	Signature: "maps",
	Text:      "What probes and the script share: maps, aggregations, streams and variables.",
	Example: `m = maps.hash(key = btf.u32, value = btf.u64)
m[1] = 2
print(m.items())`,
})
