package btfdump

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// Records prints BTF in the formats of `bpftool btf dump`, so that what reads
// those can read these.
type Records struct{ *flat.Table }

// kindNames are the kernel's, less BTF_KIND_.
var kindNames = [...]string{
	flat.Void: "UNKNOWN", flat.Int: "INT", flat.Pointer: "PTR", flat.Array: "ARRAY", flat.Struct: "STRUCT",
	flat.Union: "UNION", flat.Enum: "ENUM", flat.Fwd: "FWD", flat.Typedef: "TYPEDEF", flat.Volatile: "VOLATILE",
	flat.Const: "CONST", flat.Restrict: "RESTRICT", flat.Func: "FUNC", flat.Proto: "FUNC_PROTO", flat.Var: "VAR",
	flat.Datasec: "DATASEC", flat.Float: "FLOAT", flat.DeclTag: "DECL_TAG", flat.TypeTag: "TYPE_TAG", flat.Enum64: "ENUM64",
}

func (r Records) name(offset uint32) string { return cmp.Or(r.Name(offset), "(anon)") }

type attribute struct {
	key   string
	value any
}

// entry is a type or one of its items.
type entry struct {
	name       string // "" for a data section's variable
	attributes []attribute
	itemsKey   string
	items      []entry
}

func choose(index uint32, names ...string) string {
	if int(index) < len(names) && names[index] != "" {
		return names[index]
	}
	return "UNKN"
}

func (r Records) describe(w flat.Record) entry {
	kind, count, flag := w.Kind(), uint32(w.Items()), w[1]>>31
	e := entry{name: r.name(w[0])}
	linkages := []string{"static", "global", "extern"}
	switch kind {
	case flat.Int:
		e.attributes = []attribute{{"size", w[2]}, {"bits_offset", w[3] >> 16 & 0xff}, {"nr_bits", w[3] & 0xff},
			{"encoding", choose(w[3]>>24&0xf, "(none)", "SIGNED", "CHAR", "", "BOOL")}}
	case flat.Array:
		e.attributes = []attribute{{"type_id", w[3]}, {"index_type_id", w[4]}, {"nr_elems", w[5]}}
	case flat.Struct, flat.Union:
		e.attributes, e.itemsKey = []attribute{{"size", w[2]}, {"vlen", count}}, "members"
	case flat.Datasec:
		e.attributes, e.itemsKey = []attribute{{"size", w[2]}, {"vlen", count}}, "vars"
	case flat.Enum, flat.Enum64:
		e.attributes, e.itemsKey = []attribute{{"encoding", choose(flag, "UNSIGNED", "SIGNED")}, {"size", w[2]}, {"vlen", count}}, "values"
	case flat.Fwd:
		e.attributes = []attribute{{"fwd_kind", choose(flag, "struct", "union")}}
	case flat.Func:
		e.attributes = []attribute{{"type_id", w[2]}, {"linkage", choose(count, linkages...)}}
	case flat.Proto:
		e.attributes, e.itemsKey = []attribute{{"ret_type_id", w[2]}, {"vlen", count}}, "params"
	case flat.Var:
		e.attributes = []attribute{{"type_id", w[2]}, {"linkage", choose(w[3], linkages...)}}
	case flat.Float:
		e.attributes = []attribute{{"size", w[2]}}
	case flat.DeclTag:
		e.attributes = []attribute{{"type_id", w[2]}, {"component_idx", int32(w[3])}}
	default:
		e.attributes = []attribute{{"type_id", w[2]}}
	}
	for item := range w.EachItem() {
		e.items = append(e.items, r.describeItem(kind, flag == 1, item))
	}
	return e
}

func (r Records) describeItem(kind flat.Kind, flag bool, w []uint32) entry {
	var attributes []attribute
	switch {
	case kind == flat.Datasec:
		return entry{attributes: []attribute{{"type_id", w[0]}, {"offset", w[1]}, {"size", w[2]}}}
	case kind == flat.Proto:
		attributes = []attribute{{"type_id", w[1]}}
	case kind == flat.Enum && flag:
		attributes = []attribute{{"val", int32(w[1])}}
	case kind == flat.Enum:
		attributes = []attribute{{"val", w[1]}}
	case kind == flat.Enum64 && flag:
		attributes = []attribute{{"val", int64(w[2])<<32 | int64(w[1])}}
	case kind == flat.Enum64:
		attributes = []attribute{{"val", uint64(w[2])<<32 | uint64(w[1])}}
	case flag && w[2]>>24 != 0:
		attributes = []attribute{{"type_id", w[1]}, {"bits_offset", w[2] & 0xffffff}, {"bitfield_size", w[2] >> 24}}
	default:
		attributes = []attribute{{"type_id", w[1]}, {"bits_offset", w[2]}}
	}
	return entry{name: r.name(w[0]), attributes: attributes}
}

func (r Records) orAll(ids []btf.TypeID) []btf.TypeID {
	if len(ids) == 0 {
		for id := range r.All() {
			ids = append(ids, btf.TypeID(id))
		}
	}
	return ids
}

// quoted keeps a name from a file from acting on a terminal.
func quoted(name string) string {
	text := strconv.Quote(name)
	return "'" + strings.ReplaceAll(text[1:len(text)-1], `\"`, `"`) + "'"
}

// WriteText writes the given types, or all but the base's, a line for each type and item.
func (r Records) WriteText(to io.Writer, ids ...btf.TypeID) error {
	w := bufio.NewWriter(to)
	for _, id := range r.orAll(ids) {
		record := r.Record(uint32(id))
		kind, e := record.Kind(), r.describe(record)
		separator := " "
		if kind == flat.Var {
			separator = ", "
		}
		fmt.Fprintf(w, "[%d] %s %s %s\n", id, kindNames[kind], quoted(e.name), attributeText(e.attributes, separator))
		for _, item := range e.items {
			if text := attributeText(item.attributes, " "); kind == flat.Datasec {
				v := r.Record(item.attributes[0].value.(uint32))
				fmt.Fprintf(w, "\t%s (%s %s)\n", text, kindNames[v.Kind()], quoted(r.name(v[0])))
			} else {
				fmt.Fprintf(w, "\t%s %s\n", quoted(item.name), text)
			}
		}
	}
	return w.Flush()
}

func attributeText(attributes []attribute, separator string) string {
	parts := make([]string, len(attributes))
	for i, a := range attributes {
		switch parts[i] = a.key + "=" + fmt.Sprint(a.value); a.value.(type) {
		case int64:
			parts[i] += "LL"
		case uint64:
			parts[i] += "ULL"
		}
	}
	return strings.Join(parts, separator)
}

// WriteJSON writes what WriteText does as one object, with a line for each type.
// The caller gives quote, which makes a JSON string of a name that may be any bytes.
func (r Records) WriteJSON(to io.Writer, quote func(string) []byte, ids ...btf.TypeID) error {
	w := bufio.NewWriter(to)
	fmt.Fprint(w, `{"types":[`)
	separator := ""
	for _, id := range r.orAll(ids) {
		record := r.Record(uint32(id))
		fmt.Fprintf(w, "%s\n"+`{"id":%d,"kind":%q,%s}`, separator, id, kindNames[record.Kind()], r.describe(record).jsonFields(quote))
		separator = ","
	}
	fmt.Fprint(w, "\n]}\n")
	return w.Flush()
}

func (e entry) jsonFields(quote func(string) []byte) string {
	var fields []string
	add := func(key string, value any) {
		text, _ := json.Marshal(value) // a string or a number
		if name, ok := value.(string); ok {
			text = quote(name)
		}
		fields = append(fields, `"`+key+`":`+string(text))
	}
	if e.name != "" {
		add("name", e.name)
	}
	for _, a := range e.attributes {
		add(a.key, a.value)
	}
	if e.itemsKey != "" {
		items := make([]string, len(e.items))
		for i, item := range e.items {
			items[i] = "{" + item.jsonFields(quote) + "}"
		}
		fields = append(fields, `"`+e.itemsKey+`":[`+strings.Join(items, ",")+"]")
	}
	return strings.Join(fields, ",")
}
