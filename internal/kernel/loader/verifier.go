package loader

import (
	"fmt"
	"go/version"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Rejection is the verifier's refusal of a program. It does not wrap the
// errno, whose "permission denied" would mislead.
type Rejection struct {
	reason  string
	refused *ebpf.VerifierError
}

func (r *Rejection) Error() string { return r.reason }

// Log is all that the verifier wrote.
func (r *Rejection) Log() string { return strings.Join(r.refused.Log, "\n") }

// verdict is the end of a verifier log.
type verdict struct {
	words []string // what the verifier said after the last instruction
	slot  int      // that instruction, or -1
}

func (v verdict) text() string { return strings.Join(v.words, "\n") }

func readVerdict(log []string) verdict {
	// These are compiled here to keep them out of every start-up.
	var (
		instruction = regexp.MustCompile(`^(\d+): (?:.* )?\([0-9a-f]{2}\) `)
		noise       = regexp.MustCompile(`^(processed \d+ insns|verification time|stack depth|; |\d+: |from \d+ to \d+|func#\d|mark_precise|last_idx|regs=|parent |cur state|old state|caller:|callee:| frame\d| R\d+\w*=|Validating |Func#\d+ .*is safe|Live regs|arg#0 reference type|$)`)
		named       = regexp.MustCompile(`(?:at|from|unreachable) insn (\d+)`)
	)
	v := verdict{slot: -1}
	for _, line := range slices.Backward(log) {
		if match := instruction.FindStringSubmatch(line); match != nil {
			v.slot, _ = strconv.Atoi(match[1])
			break
		}
		if !noise.MatchString(line) {
			v.words = append(v.words, strings.TrimSpace(line))
		}
	}
	const mostWords = 4
	v.words = v.words[:min(len(v.words), mostWords)]
	slices.Reverse(v.words)
	if match := named.FindStringSubmatch(v.text()); match != nil {
		v.slot, _ = strconv.Atoi(match[1])
	}
	return v
}

// reject words a refusal, at the line of the instruction that caused it.
func reject(refused *ebpf.VerifierError, linked *assemble.Program, target Target) error {
	v := readVerdict(refused.Log)
	culprit, _ := linked.At(v.slot)
	plain, lacking := "", false
	switch text := v.text(); {
	case strings.Contains(text, "unknown opcode"), strings.Contains(text, "uses reserved fields"), strings.Contains(text, "invalid atomic opcode"):
		if culprit == nil || culprit.Since() == "" {
			culprit = newestInstruction(linked, text)
		}
		if culprit != nil {
			what := "the instruction"
			if culprit.Since() == "5.12" {
				what = "atomic instructions other than a plain add"
			}
			plain, lacking = errno.Lack(what, culprit.Since()), true
		}
	case culprit != nil && culprit.Raw.IsBuiltinCall() && culprit.Raw.Constant == assemble.BrokenAssumption:
		plain, lacking = culprit.At.Text, true
	case culprit != nil && culprit.Relocation != nil && strings.Contains(refused.Cause.Error(), "CO-RE"):
		plain = "CO-RE relocation failed: this kernel has no " + culprit.Relocation.String() + "; guard the access with bpf_core_field_exists or its like"
		lacking = true
	case culprit != nil && strings.Contains(refused.Cause.Error(), "kfunc"):
		plain, lacking = "this kernel has no kfunc "+culprit.CallName(), true
	case strings.Contains(text, "direct value"), strings.Contains(text, "map value pointer, value_size"):
		culprit, plain = firstBadMapValue(linked), "map_value takes an array of one slot, and an offset inside its value"
	case strings.Contains(text, "combined stack size"), strings.Contains(text, "call stack of"):
		culprit = nil // found after the walk, so the last instruction is innocent
		fallthrough
	default:
		plain, lacking = plainWords(text, target, linked)
	}

	if plain == "" && len(v.words) > 0 {
		plain, v.words = v.words[len(v.words)-1], v.words[:len(v.words)-1]
	} else if plain == "" {
		plain = refused.Cause.Error()
	}
	if lacking {
		plain += "; " + errno.TryAnotherKernel
	}
	reason, at := "the verifier refused the program: "+plain, linked.Code[0].In.At
	if culprit != nil {
		reason += fmt.Sprintf("\ninstruction %d, in %s: %s", culprit.Slot, culprit.In.Name, culprit)
		at = culprit.At
	}
	for _, line := range v.words {
		reason += "\nverifier: " + line
	}
	var err error = &Rejection{reason + "\nfor the full log, wrap the call: print(catch(lambda: ...)[1].log)", refused}
	if lacking {
		err = fault.Unsupportedf("%w", err)
	}
	if at.File == "" {
		return err
	}
	return &source.Error{At: at, Err: err}
}

// newestInstruction finds one that an old kernel cannot know. Such a
// kernel gives at most its opcode.
func newestInstruction(linked *assemble.Program, verdict string) (newest *assemble.Placed) {
	_, opcode, _ := strings.Cut(verdict, "unknown opcode ")
	for i := range linked.Code {
		ins := &linked.Code[i]
		if ins.Since() == "" || !strings.HasPrefix(fmt.Sprintf("%02x", uint8(ins.Raw.OpCode)), opcode) {
			continue
		}
		if newest == nil || version.Compare("go1."+ins.Since(), "go1."+newest.Since()) > 0 {
			newest = ins
		}
	}
	return newest
}

// firstBadMapValue finds the address of a map's value that the kernel refused
// without saying where.
func firstBadMapValue(linked *assemble.Program) *assemble.Placed {
	for i := range linked.Code {
		ins := &linked.Code[i]
		if ins.Map == nil || ins.Raw.Src != asm.PseudoMapValue {
			continue
		}
		m, err := ins.Map.Handle()
		if err == nil && (m.Type() != ebpf.Array || m.MaxEntries() != 1 || uint32(ins.Raw.Constant>>32) >= m.ValueSize()) {
			return ins
		}
	}
	return nil
}
