package builtins

import "github.com/bpfsh/bpfsh/internal/script/api"

var exportModule = globals.Module(api.Doc{
	Signature: "export",
	Text:      "Results in the formats of other tools.",
	Example:   "help(export.prometheus)",
})
