package stream

// Checkpoint returns a function that takes back the type which the records gain
// from now on, with those that are written under it.
func (s *Stream) Checkpoint() (restore func() error) {
	record, foreign := s.options.Record, s.foreign
	return func() error {
		gained := s.options.Record != record
		s.options.Record, s.foreign = record, foreign
		if !gained || foreign || s.closed { // what other programs wrote has to stay
			return nil
		}
		return s.Read(func([]byte) error { return nil })
	}
}
