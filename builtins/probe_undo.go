package builtins

// A probe gives its maps their types as it is compiled, as it cannot be loaded
// before they have them. If it is refused after all, they are taken back.

// typedByUse is a value that takes its types from the first probe that uses it.
type typedByUse interface {
	// checkpoint returns a function that takes back the types gained from now on.
	checkpoint() (restore func() error)
}

func (v *mapValue) checkpoint() func() error {
	keys, values, restore := v.keys, v.values, v.m.Checkpoint()
	return func() error {
		v.keys, v.values = keys, values
		return restore()
	}
}

func (a *aggregationValue) checkpoint() func() error {
	keys, restore := a.keys, a.storage.Checkpoint()
	return func() error {
		a.keys = keys
		return restore()
	}
}

func (s *streamValue) checkpoint() func() error {
	codec, restore := s.codec, s.stream.Checkpoint()
	return func() error {
		s.codec = codec
		return restore()
	}
}
