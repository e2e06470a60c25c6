package reader

// Features is described by its public twin, dwarf.Features.
type Features struct {
	NoFloats, NoEnum64, NoDeclTags, NoTypeTags, NoKfuncTags, NoVariables bool

	GlobalVariables, Clones, ConsistentFunctions, ArenaAttributes bool

	SkipLanguage func(code uint64) bool
}
