package usdt

import (
	"regexp"
	"strings"
	"sync"
)

var intelMemory = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?i:(?:byte|[dq]?word) ptr )(.*)$`) })

// fromIntel respells an operand in Intel's syntax, as -masm=intel writes it, in AT&T's. It leaves others as they are.
func fromIntel(operand string) string {
	if _, isNumber := number(operand); isNumber {
		return "$" + operand
	}
	if isRegisterName(operand) {
		return "%" + operand
	}
	for _, prefix := range []string{"OFFSET FLAT:", "offset "} {
		if symbol, ok := strings.CutPrefix(operand, prefix); ok {
			return "$" + symbol
		}
	}
	if match := intelMemory().FindStringSubmatch(operand); match != nil {
		operand = match[1]
	} else if !strings.Contains(operand, "[") {
		return operand
	}
	var displacement, base, index string
	sum := strings.NewReplacer(" ", "", "[", "+", "]", "", "-", "+-").Replace(operand)
	for term := range strings.SplitSeq(sum, "+") {
		register, scale, scaled := strings.Cut(term, "*")
		if scaled && !isRegisterName(register) {
			register, scale = scale, register
		}
		switch {
		case term == "":
		case !isRegisterName(register):
			displacement += "+" + term
		case !scaled && base == "":
			base = "%" + register
		case scaled:
			index += ",%" + register + "," + scale
		default:
			index += ",%" + register
		}
	}
	displacement = strings.ReplaceAll(displacement, "+-", "-")
	if base+index == "" {
		return displacement
	}
	return displacement + "(" + base + index + ")"
}

func isRegisterName(name string) bool {
	_, _, ok := registerAMD64("%" + name)
	return ok || name == "rip"
}
