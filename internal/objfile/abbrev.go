package objfile

import (
	"bytes"
	"debug/dwarf"
)

// The forms of attributes.
const (
	formAddr          = 0x01
	formBlock2        = 0x03
	formBlock4        = 0x04
	formData2         = 0x05
	formData4         = 0x06
	formData8         = 0x07
	formString        = 0x08
	formBlock         = 0x09
	formBlock1        = 0x0a
	formData1         = 0x0b
	formFlag          = 0x0c
	formSdata         = 0x0d
	formStrp          = 0x0e
	formUdata         = 0x0f
	formRefAddr       = 0x10
	formRef1          = 0x11
	formRef2          = 0x12
	formRef4          = 0x13
	formRef8          = 0x14
	formRefUdata      = 0x15
	formIndirect      = 0x16
	formSecOffset     = 0x17
	formExprloc       = 0x18
	formFlagPresent   = 0x19
	formStrx          = 0x1a
	formAddrx         = 0x1b
	formRefSup4       = 0x1c
	formStrpSup       = 0x1d
	formData16        = 0x1e
	formLineStrp      = 0x1f
	formRefSig8       = 0x20
	formImplicitConst = 0x21
	formLoclistx      = 0x22
	formRnglistx      = 0x23
	formRefSup8       = 0x24
	formStrx1         = 0x25
	formStrx2         = 0x26
	formStrx3         = 0x27
	formStrx4         = 0x28
	formAddrx1        = 0x29
	formAddrx2        = 0x2a
	formAddrx3        = 0x2b
	formAddrx4        = 0x2c
	formGNUAddrIndex  = 0x1f01
	formGNUStrIndex   = 0x1f02
	formGNURefAlt     = 0x1f20
	formGNUStrpAlt    = 0x1f21
)

// An abbrev is the tag and the list of attributes that some entries have in common.
type abbrev struct {
	tag        dwarf.Tag
	children   bool
	size       int // of its attributes, or varying
	attributes []attribute
}

type attribute struct {
	name     dwarf.Attr
	form     uint16
	width    int8 // or varying
	constant int64
}

const varying = -1

type abbrevTable struct {
	dense  []abbrev // by code, from 1
	sparse map[uint64]*abbrev
}

// abbrevKey includes all that decides the widths of attributes.
type abbrevKey struct {
	offset                           uint64
	version, offsetSize, addressSize uint8
}

// maxAttributes bounds the work for an entry, whose attributes may take no bytes.
const maxAttributes = 200

func (u *Unit) readAbbrevs() *abbrevTable {
	key := abbrevKey{u.AbbrevOffset, u.Version, u.OffsetSize, u.AddressSize}
	if table := u.part.abbrevs[key]; table != nil {
		return table
	}
	table := &abbrevTable{sparse: map[uint64]*abbrev{}}
	var attributes []attribute // of the whole table, to spare allocations
	for c := u.CursorAt(DebugAbbrev, u.AbbrevOffset); c.More(); {
		code := c.ULEB()
		if code == 0 {
			break
		}
		a := abbrev{tag: dwarf.Tag(c.ULEB()), children: c.Fixed(1) != 0}
		if cap(attributes)-len(attributes) < 16 {
			attributes = make([]attribute, 0, 128)
		}
		first := len(attributes)
		for name, form := c.ULEB(), c.ULEB(); name != 0 || form != 0; name, form = c.ULEB(), c.ULEB() {
			if len(attributes)-first == maxAttributes {
				c.Failf("an abbreviation has over %d attributes", maxAttributes)
			}
			next := attribute{name: dwarf.Attr(name), form: uint16(form), width: u.width(&c, form)}
			if form == formImplicitConst {
				next.constant = c.SLEB()
			}
			if a.size += int(next.width); next.width == varying {
				a.size = -1 << 16
			}
			attributes = append(attributes, next)
		}
		if a.size, a.attributes = max(a.size, varying), attributes[first:]; code == uint64(len(table.dense)+1) {
			table.dense = append(table.dense, a)
		} else {
			table.sparse[code] = new(a)
		}
	}
	if u.part.abbrevs == nil {
		u.part.abbrevs = map[abbrevKey]*abbrevTable{}
	}
	u.part.abbrevs[key] = table
	return table
}

// width returns how many bytes a form takes. It fails at c for an unknown one.
func (u *Unit) width(c *Cursor, form uint64) int8 {
	switch form {
	case formFlagPresent, formImplicitConst:
		return 0
	case formData1, formFlag, formRef1, formStrx1, formAddrx1:
		return 1
	case formData2, formRef2, formStrx2, formAddrx2:
		return 2
	case formStrx3, formAddrx3:
		return 3
	case formData4, formRef4, formRefSup4, formStrx4, formAddrx4:
		return 4
	case formData8, formRef8, formRefSup8, formRefSig8:
		return 8
	case formAddr:
		return int8(u.AddressSize)
	case formRefAddr:
		if u.Version == 2 {
			return int8(u.AddressSize)
		}
		return int8(u.OffsetSize)
	case formStrp, formLineStrp, formSecOffset, formStrpSup, formGNURefAlt, formGNUStrpAlt:
		return int8(u.OffsetSize)
	case formString, formBlock, formBlock1, formBlock2, formBlock4, formExprloc, formData16, formSdata, formUdata, formRefUdata,
		formStrx, formAddrx, formLoclistx, formRnglistx, formGNUAddrIndex, formGNUStrIndex, formIndirect:
	default:
		c.Failf("unknown attribute form %#x", form)
	}
	return varying
}

// readAttribute returns a value as it is stored: a number, or else bytes.
func (u *Unit) readAttribute(c *Cursor, a attribute) (form uint16, number uint64, data []byte) {
	if a.form == formIndirect {
		actual := c.ULEB()
		if actual == formIndirect || actual == formImplicitConst {
			c.Failf("the form %#x cannot be indirect", actual)
		}
		a.form, a.width = uint16(actual), u.width(c, actual)
	}
	switch a.form {
	case formFlagPresent:
		number = 1
	case formImplicitConst:
		number = uint64(a.constant)
	case formSdata:
		number = uint64(c.SLEB())
	case formString:
		data = c.CString()
	case formBlock1:
		data = c.Take(c.Fixed(1))
	case formBlock2:
		data = c.Take(c.Fixed(2))
	case formBlock4:
		data = c.Take(c.Fixed(4))
	case formBlock, formExprloc:
		data = c.Take(c.ULEB())
	case formData16:
		data = c.Take(16)
	default:
		if a.width == varying {
			number = c.ULEB()
		} else {
			number = c.Fixed(uint8(a.width))
		}
	}
	return a.form, number, data
}

// CString reads a string that ends in a zero byte, without copying it.
func (c *Cursor) CString() []byte {
	n := bytes.IndexByte(c.Data[c.Pos:], 0)
	if n < 0 {
		c.Failf("a string has no end")
	}
	return c.Take(uint64(n) + 1)[:n]
}
