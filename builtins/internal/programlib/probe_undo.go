package programlib

// A probe gives its maps their types as it is compiled, as it cannot be loaded
// before they have them. If it is refused after all, they are taken back.

// typedByUse is a value that takes its types from the first probe that uses it.
type typedByUse interface {
	// Checkpoint returns a function that takes back the types gained from now on.
	Checkpoint() (restore func() error)
}
