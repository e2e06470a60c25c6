package hook

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
	"github.com/google/go-cmp/cmp"
)

var (
	intType  = &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}
	pairType = &btf.Struct{Name: "pair", Size: 16}
	bigType  = &btf.Struct{Name: "big", Size: 24}
)

func typesOf(all ...btf.Type) Types {
	return func(name string) (found []btf.Type) {
		for _, typ := range all {
			if typ.TypeName() == name {
				found = append(found, typ)
			}
		}
		return found
	}
}

func spell(typ btf.Type) string {
	switch typ := typ.(type) {
	case *btf.Int:
		return fmt.Sprint(map[btf.IntEncoding]string{btf.Signed: "s", btf.Unsigned: "u", btf.Char: "char", btf.Bool: "bool"}[typ.Encoding], 8*typ.Size)
	case *btf.Pointer:
		return spell(typ.Target) + "*"
	case *btf.Array:
		return fmt.Sprintf("%s[%d]", spell(typ.Type), typ.Nelems)
	case *btf.Void:
		return "void"
	}
	return typ.TypeName()
}

// describe spells each argument as "name type offset>through", or "name !" if it is unavailable.
func describe(arguments ...Argument) (lines []string) {
	for _, a := range arguments {
		line := fmt.Sprint(a.Name, " ", spell(a.Type), " ", a.Place.Offset)
		for _, offset := range a.Place.Through {
			line += fmt.Sprint(">", offset)
		}
		line += map[Form]string{DataLoc: " data_loc", RelLoc: " rel_loc"}[a.Place.Form]
		if a.Unavailable != "" {
			line = a.Name + " !"
		}
		lines = append(lines, line)
	}
	return lines
}

func expect(t *testing.T, arguments []Argument, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, describe(arguments...)); diff != "" {
		t.Error(diff)
	}
}

const openatFormat = `name: sys_enter_openat
format:
	field:unsigned short common_type;	offset:0;	size:2;	signed:0;
	field:int common_pid;	offset:4;	size:4;	signed:1;

	field:int __syscall_nr;	offset:8;	size:4;	signed:1;
	field:int dfd;	offset:16;	size:8;	signed:0;
	field:const char __attribute__((btf_type_tag("user"))) * filename;	offset:24;	size:8;	signed:0;
	field:const char *const * argv;	offset:32;	size:8;	signed:0;
	field:umode_t mode;	offset:40;	size:8;	signed:0;
	field:__data_loc char[] __filename_val;	offset:48;	size:4;	signed:0;

print fmt: "field: %d", REC->dfd
`

const mixedFormat = `
	field:char comm[TASK_COMM_LEN];	offset:8;	size:16;	signed:1;
	field:__u8 saddr[sizeof(struct sockaddr_in6)];	offset:24;	size:28;	signed:0;
	field:blk_status_t codes[2];	offset:52;	size:4;	signed:1;
	field:__data_loc char[] name;	offset:56;	size:4;	signed:1;
	field:__rel_loc u64[] ids;	offset:60;	size:4;	signed:0;
	field:__data_loc cpumask_t cpus;	offset:64;	size:4;	signed:0;
	field:bool on;	offset:68;	size:1;	signed:0;
	field:enum state state;	offset:72;	size:4;	signed:1;
	field:struct pair * pair;	offset:80;	size:8;	signed:0;
	field:struct gone * gone;	offset:88;	size:8;	signed:0;
	field:uuid_t uuid;	offset:96;	size:16;	signed:0;
`

func parsed(t *testing.T, format string) []Field {
	fields, err := ParseFormat(format)
	if err != nil {
		t.Fatal(err)
	}
	return fields
}

func TestSyscallFieldsNeedNoBTF(t *testing.T) {
	context := TracepointContext(Hook{Scope: "syscalls"}, parsed(t, openatFormat), func(name string) []btf.Type {
		t.Errorf("looked up %s", name)
		return nil
	})
	expect(t, context.Named, "__syscall_nr s32 8", "dfd s32 16", "filename char8* 24", "argv char8** 32", "mode u16 40")
	expect(t, context.Raw[3:], "arg3 u64 40")
}

func TestSyscallFieldOfUnknownWidthIsNotGuessed(t *testing.T) {
	fields := parsed(t, "field:odd_t n;	offset:16;	size:8;	signed:0;")
	expect(t, TracepointContext(Hook{Scope: "syscalls"}, fields, typesOf()).Named, "n !")
	expect(t, TracepointContext(Hook{Scope: "syscalls"}, fields, typesOf(&btf.Typedef{Name: "odd_t", Type: intType})).Named, "n odd_t 16")
}

func TestTracepointFields(t *testing.T) {
	expect(t, TracepointContext(Hook{}, parsed(t, mixedFormat), typesOf(pairType)).Named,
		"comm char8[16] 8", "saddr u8[28] 24", "codes s16[2] 52", "name char8[0] 56 data_loc", "ids u64[0] 60 rel_loc",
		"cpus u64[0] 64 data_loc", "on bool8 68", "state s32 72", "pair pair* 80", "gone gone* 88", "uuid u8[16] 96")
}

func FuzzParseFormat(f *testing.F) {
	f.Add(openatFormat)
	f.Add(mixedFormat)
	f.Fuzz(func(t *testing.T, text string) {
		fields, err := ParseFormat(text)
		if err != nil {
			return
		}
		for _, scope := range []string{"syscalls", "sched"} {
			for _, argument := range TracepointContext(Hook{Scope: scope}, fields, typesOf(pairType)).Named {
				if argument.Name == "" || argument.Type == nil {
					t.Errorf("%q gave %+v", text, argument)
				}
			}
		}
	})
}

// declare names its parameters a, b, c and so on.
func declare(name string, result btf.Type, parameters ...btf.Type) *btf.Func {
	proto := &btf.FuncProto{Return: result}
	for i, typ := range parameters {
		proto.Params = append(proto.Params, btf.FuncParam{Name: string(rune('a' + i)), Type: typ})
	}
	return &btf.Func{Name: name, Type: proto}
}

func TestCallingConventions(t *testing.T) {
	i := intType
	for name, c := range map[string]struct {
		function     *btf.Func
		amd64, arm64 string
	}{
		"stack arguments": {
			declare("f", i, i, i, i, i, i, i, i, i, i),
			"a s32 112,b s32 104,c s32 96,d s32 88,e s32 72,f s32 64,g s32 152>8,h s32 152>16,i s32 152>24",
			"a s32 0,b s32 8,c s32 16,d s32 24,e s32 32,f s32 40,g s32 48,h s32 56,i s32 248>0",
		},
		"two registers": {declare("f", i, pairType, i), "a !,b s32 96", "a pair 0,b s32 16"},
		"large struct":  {declare("f", i, bigType, i), "a big 152>8,b s32 112", "a big 0>0,b s32 8"},
		"large result":  {declare("f", bigType, i), "a s32 104", "a s32 0"},
		"variadic":      {declare("f", i, i, voidType), "a s32 112", "a s32 0"},
		"aligned pair":  {declare("f", i, i, &btf.Int{Size: 16}, i), "a s32 112,b !,c s32 88", "a s32 0,b u128 16,c s32 32"},
		"pair that does not fit": {
			declare("f", i, pairType, pairType, i, pairType, i, pairType, i),
			"a !,b !,c s32 72,d pair 152>8,e s32 64,f pair 152>24,g s32 152>40",
			"a pair 0,b pair 16,c s32 32,d pair 40,e s32 56,f pair 248>0,g s32 248>16",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for arch, want := range map[Arch]string{AMD64: c.amd64, ARM64: c.arm64} {
				expect(t, FunctionContext(arch, Hook{Kind: Kprobe}, Function{Declaration: c.function}).Named, strings.Split(want, ",")...)
			}
		})
	}
}

func TestParametersThatCannotBeTrusted(t *testing.T) {
	known := Function{Declaration: declare("f", intType, intType)}
	expect(t, FunctionContext(AMD64, Hook{Kind: Kprobe, Offset: 4}, known).Named, "a !")
	expect(t, FunctionContext(AMD64, Hook{Kind: Kprobe}, Function{Declaration: known.Declaration, Doubt: "a copy"}).Named, "a !")
	for arch, want := range map[Arch]string{AMD64: "ret s32 80", ARM64: "ret s32 0"} {
		context := FunctionContext(arch, Hook{Kind: Kretprobe}, known)
		expect(t, []Argument{context.Named[0], context.Raw[0], *context.Return}, "a !", "arg0 !", want)
	}
	expect(t, []Argument{*FunctionContext(AMD64, Hook{Kind: Fexit}, Function{Declaration: declare("f", voidType)}).Return}, "ret !")
}

func TestFexit(t *testing.T) {
	context := FunctionContext(AMD64, Hook{Kind: Fexit}, Function{Declaration: declare("f", intType, pairType, intType)})
	expect(t, append(context.Named, *context.Return), "a pair 0", "b s32 16", "ret s32 24")
}

func TestSyscallWrapper(t *testing.T) {
	wrapper := Function{Declaration: declare("w", longType, wordType), Syscall: parsed(t, openatFormat), Types: typesOf()}
	expect(t, FunctionContext(AMD64, Hook{Kind: Kprobe}, wrapper).Named,
		"dfd s32 112>112", "filename char8* 112>104", "argv char8** 112>96", "mode u16 112>56", "a u64 112")
	expect(t, FunctionContext(ARM64, Hook{Kind: Fentry}, wrapper).Named,
		"dfd s32 0>0", "filename char8* 0>8", "argv char8** 0>16", "mode u16 0>24", "a u64 0")
}

func TestRawTracepoint(t *testing.T) {
	stub := declare("__probestub_t", voidType, wordType, intType, boolType)
	unnamed := &btf.FuncProto{Params: []btf.FuncParam{{Type: wordType}, {Type: intType}, {Type: boolType}}}
	callback := &btf.Typedef{Name: "btf_trace_t", Type: &btf.Pointer{Target: unnamed}}
	context, _ := RawTracepointContext(Hook{Name: "t"}, typesOf(stub, callback))
	expect(t, append(context.Named, context.Raw...), "b s32 0", "c bool8 8", "arg0 u64 0", "arg1 u64 8")
	context, _ = RawTracepointContext(Hook{Name: "t"}, typesOf(callback))
	expect(t, append(context.Named, context.Raw...), "arg0 s32 0", "arg1 bool8 8")
	expect(t, BareContext(AMD64, RawTracepoint).Raw[11:], "arg11 u64 88")
}

func TestUserAndSampleRegisters(t *testing.T) {
	expect(t, UprobeContext(AMD64, Hook{Kind: Uprobe}, CCode).Raw[5:7], "arg5 u64 64", "arg6 u64 152>8")
	expect(t, UprobeContext(AMD64, Hook{Kind: Uprobe}, GoCode).Raw[:4], "arg0 u64 80", "arg1 u64 40", "arg2 u64 88", "arg3 u64 112")
	expect(t, UprobeContext(ARM64, Hook{Kind: Uprobe}, GoCode).Raw[8:9], "arg8 u64 64")
	expect(t, SampleContext(AMD64, Hook{Kind: Profile}).Named, "ip u64 128", "period u64 168", "addr u64 176")
	expect(t, SampleContext(ARM64, Hook{Kind: Profile}).Named, "ip u64 256", "period u64 272", "addr u64 280")
}

func TestSearches(t *testing.T) {
	for search, want := range map[string]string{
		"tp": "[tracepoint:*:*]", "t:sch*": "[tracepoint:sch*:*]", "kprobe:": "[kprobe:*]", "u:libc": "[uprobe:libc:*]",
		"*point:x*": "[tracepoint:*:x* rawtracepoint:x*]", "tp/a/b": "[tracepoint:a:b]",
	} {
		if got, err := ParseSearch(search); err != nil || fmt.Sprint(got) != want {
			t.Errorf("ParseSearch(%q) = %v, %v; want %s", search, got, err, want)
		}
	}
}

func TestElapsedHidesAParameterOfItsName(t *testing.T) {
	entry := Context{Named: []Argument{{Name: "elapsed", Type: intType}}}
	got, err := Context{Implicit: map[string]func() Argument{}}.WithEntry(entry).Argument(Hook{Kind: Uretprobe}, "elapsed")
	if err != nil || got.Place.Form != Elapsed {
		t.Errorf("at the return: got %+v, %v; want the call's time", got, err)
	}
	if got, err = entry.Argument(Hook{Kind: Uprobe}, "elapsed"); err != nil || got.Type != intType {
		t.Errorf("at the entry: got %+v, %v; want the parameter", got, err)
	}
}
