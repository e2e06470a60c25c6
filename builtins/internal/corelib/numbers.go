package corelib

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"math/bits"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func declareNumbers(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "sum(values, start=0)",
		Pure:      true,
		Text:      "Adds the values to `start`. Ints never overflow.",
		Example:   "print(sum([1, 2, 3]))",
	}, sumValues)
	globals.Func(api.Doc{
		Signature: "hex(x)",
		Pure:      true,
		Text:      "An int in hexadecimal with `0x`, or bytes as two digits each.",
		Example:   `print(hex(255), hex(b"\x01\xff"))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var x starlark.Value
		if err := call.Unpack(&x); err != nil {
			return nil, err
		}
		switch x := render.AsNumber(x).(type) {
		case starlark.Int:
			return starlark.String(fmt.Sprintf("%#x", x.BigInt())), nil
		case starlark.Bytes:
			return starlark.String(hex.EncodeToString([]byte(x))), nil
		}
		return nil, fmt.Errorf("got %s, want int or bytes", x.Type())
	})
	globals.Func(api.Doc{
		Signature: "byteswap(n, size)",
		Pure:      true,
		Text:      "The low `size` bytes of an int in the opposite order, as between the network's order and the machine's.",
		Example:   "print(hex(byteswap(0x1234, 2)))",
	}, func(call *api.Call) (starlark.Value, error) {
		var n starlark.Int
		var size int
		if err := call.Unpack(&n, &size); err != nil {
			return nil, err
		}
		word, err := unpack.MachineWord(n)
		if err != nil {
			return nil, err
		}
		if size < 1 || size > 8 {
			return nil, fmt.Errorf("size: got %d, want 1 to 8", size)
		}
		return starlark.MakeUint64(bits.ReverseBytes64(uint64(word)) >> (64 - 8*size)), nil
	})
	globals.Func(api.Doc{
		Signature: "round(x, digits=None)",
		Pure:      true,
		Text: "The int nearest to `x` or, with `digits`, `x` to that many decimal places (tens and hundreds if negative). " +
			"A tie goes to the even side, as in Python.",
		Example: "print(round(2.7), round(3.14159, 2), round(1234, -2))",
	}, roundNumber)
}

func sumValues(call *api.Call) (_ starlark.Value, err error) {
	var values starlark.Iterable
	var total starlark.Value = starlark.MakeInt(0)
	if err := call.Unpack(&values, &total); err != nil {
		return nil, err
	}
	ctx := call.Context()
	for value := range starlark.Elements(values) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if total, err = starlark.Binary(syntax.PLUS, total, value); err != nil {
			return nil, err
		}
	}
	return total, nil
}

func roundNumber(call *api.Call) (starlark.Value, error) {
	const mostDigits = 400 // more than any float has
	var x unpack.Number
	var places starlark.Value
	if err := call.Unpack(&x, &places); err != nil {
		return nil, err
	}
	whole, isInt := x.Value.(starlark.Int)
	if places == nil {
		if isInt {
			return whole, nil
		}
		return starlark.NumberToInt(starlark.Float(math.RoundToEven(x.Float)))
	}
	digits, err := starlark.AsInt32(places)
	if err != nil || digits < -mostDigits || digits > mostDigits {
		return nil, fmt.Errorf("digits is %s, want an int from %d to %d", places, -mostDigits, mostDigits)
	}
	if isInt {
		return starlark.MakeBigInt(roundDecimal(new(big.Rat).SetInt(whole.BigInt()), digits).Num()), nil
	}
	exact := new(big.Rat).SetFloat64(x.Float)
	if exact == nil { // not finite
		return x.Value, nil
	}
	rounded, _ := roundDecimal(exact, digits).Float64()
	return starlark.Float(rounded), nil
}

// roundDecimal rounds exactly, with ties to even.
func roundDecimal(x *big.Rat, digits int) *big.Rat {
	scale, _ := new(big.Rat).SetString(fmt.Sprintf("1e%d", digits))
	x.Mul(x, scale)
	floor, rest := new(big.Int).DivMod(x.Num(), x.Denom(), new(big.Int))
	if half := rest.Lsh(rest, 1).Cmp(x.Denom()); half > 0 || half == 0 && floor.Bit(0) == 1 {
		floor.Add(floor, big.NewInt(1))
	}
	return x.Quo(x.SetInt(floor), scale)
}
