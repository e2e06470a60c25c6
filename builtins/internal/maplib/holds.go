package maplib

// AnySlot is where a map holds what no later entry replaces. No key is empty.
const AnySlot = ""

// Hold keeps a value from being released while the kernel can reach it through
// the map, as it can a program in a prog array.
func (v *mapValue) Hold(slot string, value any) {
	if v.holds == nil {
		v.holds = map[string][]any{}
	}
	v.holds[slot] = append(v.holds[slot], value)
	if v.shared {
		v.state.Keep(v.m)
	}
}

// releaseReplaced comes once the last value held for a key is known to be in its slot.
func (v *mapValue) releaseReplaced(key []byte) {
	if held := v.holds[string(key)]; len(held) > 1 && string(key) != AnySlot {
		v.holds[string(key)] = []any{held[len(held)-1]}
	}
}
