package compile_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Every operation is written between these marks. The probe has parentheses in
// their place, and the interpreter a call that notes a result outside 64 signed
// bits. An & has a mark of its own.
const opOpen, maskOpen, opClose = "«", "‹", "»"

func opening(operator string) string {
	if operator == "&" {
		return maskOpen
	}
	return opOpen
}

// generator writes a random function f(out, memory, u, a, b, c, d). Its ints a
// to d are signed or narrow, and u is unsigned and may be huge.
type generator struct {
	*rand.Rand
	text      strings.Builder
	names     []string // the ints that can be read
	functions int      // defined so far, each of two arguments
	budget    int      // of statements
	loops     int
	counters  int
}

func generate(seed uint64) string {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	for range g.IntN(3) {
		g.line(0, "def g%d(memory, u, a, b):", g.functions)
		g.body([]string{"a", "b"}, 1+g.IntN(2), 4)
		g.line(1, "return %s", g.expression(2))
		g.functions++
	}
	g.line(0, "def f(out, memory, u, a, b, c, d):")
	locals := 1 + g.IntN(8)
	if g.IntN(12) == 0 {
		locals = 20 + g.IntN(70) // more than the registers, and then the stack, can hold
	}
	g.body([]string{"a", "b", "c", "d"}, locals, 3+g.IntN(14))
	for i, name := range g.names {
		g.line(1, "out[%d] = %s", i+1, name)
	}
	g.line(1, "return %s", g.expression(2))
	return g.text.String()
}

func (g *generator) line(indent int, format string, args ...any) {
	fmt.Fprintf(&g.text, strings.Repeat("    ", indent)+format+"\n", args...)
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) body(parameters []string, locals, statements int) {
	g.names, g.budget = parameters, statements
	for i := range locals {
		name := fmt.Sprintf("v%d", i)
		g.line(1, "%s = %s", name, g.expression(1+g.IntN(2)))
		g.names = append(g.names, name)
	}
	for g.budget > 0 {
		g.statement(1)
	}
}

func (g *generator) block(indent int) {
	for range 1 + g.IntN(3) {
		g.statement(indent)
	}
}

func (g *generator) statement(indent int) {
	g.budget--
	name, choice := pick(g, g.names...), g.IntN(20)
	switch {
	case choice < 4 && g.budget > 0:
		g.line(indent, "if %s:", g.condition(2))
		g.block(indent + 1)
		if g.IntN(4) == 0 {
			g.line(indent, "elif %s:", g.condition(1))
			g.block(indent + 1)
		}
		if g.IntN(2) == 0 {
			g.line(indent, "else:")
			g.block(indent + 1)
		}
	case choice < 7 && g.budget > 0 && g.loops < 2:
		g.loop(indent)
	case choice < 9 && g.loops > 0:
		g.line(indent, "if %s:", g.condition(1))
		g.line(indent+1, "%s", pick(g, "break", "continue"))
	case choice == 9:
		g.line(indent, "if %s:", g.condition(1))
		g.line(indent+1, "return %s", g.expression(1))
	case choice == 10:
		other := pick(g, g.names...)
		g.line(indent, "%s, %s = %s, %s", name, other, other, g.expression(1))
	case choice == 11:
		g.line(indent, "memory[%s & 3] = %s", pick(g, g.names...), g.expression(2))
	case choice < 15:
		operator := pick(g, "+", "-", "*", "^", "|", "&")
		g.line(indent, "%s %s= %s", name, operator, g.expression(1))
		g.line(indent, "%s%s%s", opening(operator), name, opClose)
	default:
		g.line(indent, "%s = %s", name, g.expression(3))
	}
}

func (g *generator) loop(indent int) {
	small := func() string { return fmt.Sprintf("%s %% %d - %d", pick(g, g.names...), 2+g.IntN(7), g.IntN(3)) }
	sequence := pick(g,
		fmt.Sprintf("range(%s)", small()),
		fmt.Sprintf("range(%s, %s, %d)", small(), small(), pick(g, 1, 2, 3, -1, -2)),
		fmt.Sprintf("range(%d)", pick(g, 0, 1, 2, 3, 70)),
		fmt.Sprintf("(%s, %s)", g.expression(0), g.expression(0)))
	g.counters++
	counter, outer := fmt.Sprintf("i%d", g.counters), g.names
	g.line(indent, "for %s in %s:", counter, sequence)
	g.names, g.loops = append(slices.Clip(outer), counter), g.loops+1
	g.block(indent + 1)
	g.names, g.loops = outer, g.loops-1
}

func (g *generator) constant() string {
	if g.IntN(5) > 0 {
		return fmt.Sprintf("(%d)", g.IntN(40)-10)
	}
	return "(" + pick(g, "255", "-256", "1000003", "0x7fffffff", "0x80000000", "-0x80000000", "-0x80000001", "0xffffffff", "1 << 32", "-(1 << 40)") + ")"
}

func (g *generator) expression(depth int) string {
	if depth == 0 {
		if g.IntN(5) == 0 {
			return g.constant()
		}
		return pick(g, g.names...)
	}
	x, y := g.expression(depth-1), g.expression(g.IntN(depth))
	operation := func(format string, args ...any) string { return opOpen + fmt.Sprintf(format, args...) + opClose }
	switch g.IntN(26) {
	case 0, 1:
		return operation("%s * %s", x, pick(g, "("+y+" % 1000)", "("+y+" & 7)", "("+y+" % -50)", "8", y))
	case 2, 3, 4:
		return operation("%s %s %s", x, pick(g, "//", "%"), pick(g, "("+y+" or 3)", "("+y+" | 1)", "("+y+" | 1)", "8", "-4", "7", "1", pick(g, "-1", y)))
	case 5:
		return operation("%s << %s", x, pick(g, "1", "5", "("+y+" & 7)", "("+y+" % 9)"))
	case 6:
		return operation("%s >> %s", x, pick(g, "1", "33", "63", "64", "("+y+" & 63)", "("+y+" % 200)", pick(g, "9", "min("+y+", 99)")))
	case 7:
		return operation("%s%s", pick(g, "-", "~", "+"), x)
	case 8:
		return operation("abs(%s)", x)
	case 9:
		return operation("%s(%s, %s)", pick(g, "min", "max"), x, y)
	case 10:
		return operation("%s if %s else %s", x, g.condition(depth-1), y)
	case 11:
		return operation("%s %s %s", x, pick(g, "and", "or"), y)
	case 12:
		return operation("int(%s)", g.comparison(depth-1))
	case 13:
		return operation("%s", pick(g, "u >> 1", "u >> 60", "u & 0xfff0", "u >> (1 + "+x+" % 70)", "min(u, "+x+")", maskOpen+"u & abs("+x+")"+opClose))
	case 14:
		return operation("memory.%s(%s & 3, %s)", pick(g, "get", "pop"), x, y)
	case 15:
		return operation("(%s, %s, 5)[%s %% 6 - 3]", x, y, pick(g, g.names...))
	case 16, 17:
		if g.functions > 0 {
			return operation("g%d(memory, u, %s, %s)", g.IntN(g.functions), x, y)
		}
	case 18:
		return operation("%s %s %s", pick(g, "u", x), pick(g, "+", "-", "*", "|", "^", "//", "%"), pick(g, "(u | 1)", "("+y+" | 1)"))
	case 19:
		return operation("%s %s", operation("%s * %s", x, pick(g, "u", y)), pick(g, "& 0xffff", "% 256", ">> 8 & 0xff", ">> 60 & 0xff"))
	}
	operator := pick(g, "+", "-", "+", "-", "&", "|", "^")
	return fmt.Sprintf("%s%s %s %s%s", opening(operator), x, operator, y, opClose)
}

func (g *generator) comparison(depth int) string {
	operand := func() string {
		if g.IntN(10) == 0 {
			return pick(g, "u", "(u & ~0xff)", "(1 << 63)", "max(u, "+g.expression(0)+")")
		}
		return g.expression(g.IntN(depth + 1))
	}
	if g.IntN(10) == 0 {
		return fmt.Sprintf("%s %s (%s, %s, 1)", operand(), pick(g, "in", "not in"), g.constant(), operand())
	}
	return fmt.Sprintf("%s %s %s", operand(), pick(g, "<", "<=", ">", ">=", "==", "!="), operand())
}

func (g *generator) condition(depth int) string {
	switch choice := g.IntN(8); {
	case choice < 2 && depth > 0:
		return fmt.Sprintf("(%s %s %s)", g.condition(depth-1), pick(g, "and", "or"), g.condition(depth-1))
	case choice == 2:
		return fmt.Sprintf("(not %s)", g.condition(0))
	case choice == 3:
		return g.expression(depth)
	}
	return g.comparison(depth)
}
