package exportlib

import (
	"github.com/bpfsh/bpfsh/internal/script/api"
)

var exportModule = api.NewModule(api.Doc{
	Signature: "export",
	Text:      "Results in the formats of other tools.",
	Example:   "help(export.prometheus)",
})
