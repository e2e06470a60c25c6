// Package plotlib declares the plot module.
package plotlib

import "github.com/bpfsh/bpfsh/internal/script/api"

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(plotModule)
	globals.AddClasses(pictureClass.Kind)
	declareCharts()
	declarePlot()
}
