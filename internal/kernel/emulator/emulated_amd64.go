package emulator

import "encoding/binary"

func hypervisorSignature() (b, c, d uint32)

// Emulated reports whether the CPU is QEMU's software one.
func Emulated() bool {
	b, c, d := hypervisorSignature()
	name, _ := binary.Append(nil, binary.LittleEndian, [...]uint32{b, c, d}) // an array cannot fail
	return string(name) == "TCGTCGTCGTCG"
}
