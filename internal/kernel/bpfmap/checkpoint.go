package bpfmap

// Checkpoint returns a function that takes back the types which the map gains
// from now on, with whatever is written under them.
func (m *Map) Checkpoint() (restore func() error) {
	if m.Defined() {
		return func() error { return nil }
	}
	before := *m
	return func() error {
		if m.closed {
			return nil
		}
		err := m.Close()
		*m = before
		return err
	}
}
