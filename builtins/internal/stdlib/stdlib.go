// Package stdlib declares starlark-go's math and time modules, with help.
package stdlib

import (
	"errors"
	"strings"

	starmath "go.starlark.net/lib/math"
	startime "go.starlark.net/lib/time"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

// adopt declares a member of one of starlark-go's modules, with help.
func adopt(module *api.Module, members starlark.StringDict, doc api.Doc) {
	builtin, ok := members[doc.Name()].(*starlark.Builtin)
	if !ok {
		module.Value(doc, members[doc.Name()])
		return
	}
	module.Func(doc, func(call *api.Call) (starlark.Value, error) {
		value, err := builtin.CallInternal(call.Thread, call.Args, call.Kwargs)
		if err != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), builtin.Name()+": "))
		}
		return value, nil
	})
}

// adoptAll takes rows of a signature, its help, and arguments for an example.
// The members are pure if the module is.
func adoptAll(globals *api.Module, doc api.Doc, members starlark.StringDict, rows [][3]string) {
	module := globals.Module(doc)
	for _, row := range rows {
		member := api.Doc{Signature: row[0], Text: row[1], Pure: doc.Pure}
		member.Example = "print(" + doc.Name() + "." + member.Name() + row[2] + ")"
		adopt(module, members, member)
	}
}

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	adoptAll(globals, api.Doc{
		Signature: "math",
		Pure:      true,
		Text:      "Floating-point functions. Each takes ints too; angles are in radians.",
		Example:   "print(math.sqrt(2), math.log(4096, 2))",
	}, starmath.Module.Members, [][3]string{
		{"e", "Euler's number.", ""},
		{"pi", "Half a turn, in radians.", ""},
		{"ceil(x)", "The least int that is not below `x`.", "(2.1)"},
		{"floor(x)", "The greatest int that is not above `x`.", "(2.9)"},
		{"round(x)", "The nearest whole float; a tie goes away from zero.", "(2.5)"},
		{"fabs(x)", "`x` without its sign, as a float.", "(-2)"},
		{"copysign(x, y)", "`x` with the sign of `y`.", "(2, -1)"},
		{"mod(x, y)", "What is left of `x / y`, with the sign of `x`.", "(-7, 4)"},
		{"remainder(x, y)", "`x` less the nearest multiple of `y`.", "(7, 4)"},
		{"pow(x, y)", "`x` to the power `y`.", "(2, 10)"},
		{"exp(x)", "e to the power `x`.", "(1)"},
		{"sqrt(x)", "The square root.", "(2)"},
		{"log(x, base=math.e)", "The logarithm. Pass `base` by position.", "(4096, 2)"},
		{"gamma(x)", "The gamma function.", "(5)"},
		{"hypot(x, y)", "The distance from the origin to a point.", "(3, 4)"},
		{"degrees(x)", "Radians as degrees.", "(math.pi)"},
		{"radians(x)", "Degrees as radians.", "(180)"},
		{"sin(x)", "The sine.", "(1)"},
		{"cos(x)", "The cosine.", "(1)"},
		{"tan(x)", "The tangent.", "(1)"},
		{"asin(x)", "The inverse sine.", "(1)"},
		{"acos(x)", "The inverse cosine.", "(1)"},
		{"atan(x)", "The inverse tangent.", "(1)"},
		{"atan2(y, x)", "The angle from the x axis to a point.", "(1, -1)"},
		{"sinh(x)", "The hyperbolic sine.", "(1)"},
		{"cosh(x)", "The hyperbolic cosine.", "(1)"},
		{"tanh(x)", "The hyperbolic tangent.", "(1)"},
		{"asinh(x)", "The inverse hyperbolic sine.", "(1)"},
		{"acosh(x)", "The inverse hyperbolic cosine.", "(2)"},
		{"atanh(x)", "The inverse hyperbolic tangent.", "(0.5)"},
	})
	adoptAll(globals, api.Doc{
		Signature: "time",
		Text: "Times and durations, which add, subtract and compare. A time has `.year`, `.month`, `.day`, `.hour`, `.minute`, `.second`, " +
			"`.nanosecond`, `.unix`, `.unix_nano`, `.in_location(zone)` and `.format(layout)`, with Go's layouts. " +
			"A duration has `.hours`, `.minutes`, `.seconds`, `.milliseconds`, `.microseconds` and `.nanoseconds`.",
		Example: "start = time.now()\nprint(start.format(\"15:04:05\"), (time.now() - start).seconds)",
	}, startime.Module.Members, [][3]string{
		{"now()", "The present time. The difference of two is not affected by changes to the clock.", "()"},
		{"from_timestamp(seconds, nanoseconds=0)", "The time that long after the Unix epoch. Pass both by position.", "(1700000000)"},
		{`time(year=0, month=0, day=0, hour=0, minute=0, second=0, nanosecond=0, location="UTC")`, "A time from its parts, passed by name.", "(year = 2024, month = 2, day = 29)"},
		{`parse_time(x, format="2006-01-02T15:04:05Z07:00", location="UTC")`, "A time from text.", `("2024-02-29T12:00:00Z")`},
		{"parse_duration(x)", "A duration from text, with the units ns, us, ms, s, m and h.", `("1m30s")`},
		{"is_valid_timezone(name)", "Whether this machine knows the time zone.", `("UTC")`},
		{"nanosecond", "A duration of 1 ns.", " * 5"},
		{"microsecond", "A duration of 1 µs.", " * 5"},
		{"millisecond", "A duration of 1 ms.", " * 5"},
		{"second", "A duration of 1 s.", " * 5"},
		{"minute", "A duration of 60 s.", " * 5"},
		{"hour", "A duration of 3600 s.", " * 5"},
	})
}
