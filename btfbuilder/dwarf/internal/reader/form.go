package reader

import (
	"fmt"
	"sync"
)

// read is how an attribute is stored.
type read uint8

const (
	readConstant read = iota // in the abbreviation
	readFixed
	readULEB
	readSLEB
	readString
	readBlock // after a length of the form's width, or a ULEB if that is 0
	readIndirect
	readInvalid
)

// class is what an attribute's value means.
type class uint8

const (
	classAbsent class = iota
	classUnsigned
	classSigned
	classFlag
	classAddress
	classAddrIndex
	classBlock // position<<32 | length, as is classString
	classString
	classStrOffset
	classLaterStrOffset // in a file whose strings do not come first in input.str
	classSharedStrOffset
	classLineStrOffset
	classStrIndex
	classUnitRef
	classSectionRef
	classSharedRef
	classSignature
	classOffset
	classListIndex
	classWide // over 64 bits
)

// far reports whether it is a reference that may lead out of its unit.
func (c class) far() bool { return c >= classSectionRef && c <= classSignature }

type form struct {
	read  read
	class class
	width uint8
}

// format is what decides the widths of a unit's attributes.
type format struct {
	addressSize, offsetSize uint8
	version                 uint8
	bigEndian               bool
	laterStrings            bool // see classLaterStrOffset
}

const (
	formFlagPresent   = 0x19
	formImplicitConst = 0x21
)

// GNU's forms for split and shared DWARF follow the standard ones in a formTable.
const (
	standardForms = 0x2d
	firstGNUForm  = 0x1f00
	gnuForms      = 0x22
)

type formTable [standardForms + gnuForms]form

var formTables sync.Map // by format

func (f format) forms() *formTable {
	if t, ok := formTables.Load(f); ok {
		return t.(*formTable)
	}
	fixed := func(c class, width uint8) form { return form{readFixed, c, width} }
	uleb := func(c class) form { return form{readULEB, c, 0} }
	block := func(width uint8) form { return form{readBlock, classBlock, width} }
	refSize := f.offsetSize
	if f.version == 2 {
		refSize = f.addressSize
	}
	t := &formTable{
		0x01: fixed(classAddress, f.addressSize), 0x1b: uleb(classAddrIndex),
		0x29: fixed(classAddrIndex, 1), 0x2a: fixed(classAddrIndex, 2), 0x2b: fixed(classAddrIndex, 3), 0x2c: fixed(classAddrIndex, 4),
		0x0a: block(1), 0x03: block(2), 0x04: block(4), 0x09: block(0), 0x18: block(0),
		0x0b: fixed(classUnsigned, 1), 0x05: fixed(classUnsigned, 2), 0x06: fixed(classUnsigned, 4), 0x07: fixed(classUnsigned, 8),
		0x1e: fixed(classWide, 16), 0x0f: uleb(classUnsigned), 0x0d: {readSLEB, classSigned, 0},
		formImplicitConst: {readConstant, classSigned, 0},
		0x0c:              fixed(classFlag, 1), formFlagPresent: {readConstant, classFlag, 0},
		0x08: {readString, classString, 0}, 0x0e: fixed(classStrOffset, f.offsetSize), 0x1f: fixed(classLineStrOffset, f.offsetSize),
		0x1a: uleb(classStrIndex),
		0x25: fixed(classStrIndex, 1), 0x26: fixed(classStrIndex, 2), 0x27: fixed(classStrIndex, 3), 0x28: fixed(classStrIndex, 4),
		0x11: fixed(classUnitRef, 1), 0x12: fixed(classUnitRef, 2), 0x13: fixed(classUnitRef, 4), 0x14: fixed(classUnitRef, 8),
		0x15: uleb(classUnitRef), 0x10: fixed(classSectionRef, refSize), 0x20: fixed(classSignature, 8),
		0x17: fixed(classOffset, f.offsetSize), 0x22: uleb(classListIndex), 0x23: uleb(classListIndex),
		0x16: {readIndirect, classUnsigned, 0},
		0x1c: fixed(classSharedRef, 4), 0x24: fixed(classSharedRef, 8), 0x1d: fixed(classSharedStrOffset, f.offsetSize),
		standardForms + 0x01: uleb(classAddrIndex), standardForms + 0x02: uleb(classStrIndex),
		standardForms + 0x20: fixed(classSharedRef, f.offsetSize), standardForms + 0x21: fixed(classSharedStrOffset, f.offsetSize),
	}
	if f.laterStrings {
		t[0x0e].class = classLaterStrOffset
	}
	formTables.Store(f, t)
	return t
}

func (t *formTable) lookup(code uint64) form {
	if code >= firstGNUForm {
		code = code - firstGNUForm + standardForms
	} else if code >= standardForms {
		return form{read: readInvalid}
	}
	if code >= uint64(len(t)) || t[code].class == classAbsent {
		return form{read: readInvalid}
	}
	return t[code]
}

func formProblem(code uint64, attributes int) string {
	if attributes == maxAttributes {
		return fmt.Sprintf("an abbreviation has over %d attributes", maxAttributes)
	}
	return fmt.Sprintf("unknown attribute form %#x", code)
}
