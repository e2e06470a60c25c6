package namelib

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os/user"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

func declareAddresses(module *api.Module) {
	module.Func(api.Doc{
		Signature: "ip(address)",
		Text:      "An IP address as text, from 4 or 16 bytes, or from the int that a probe reads from a `__be32`.",
		Example:   `print(names.ip(b"\x7f\x00\x00\x01"), names.ip(0x0100007f))`,
	}, formatIP)
	module.Func(api.Doc{
		Signature: "parse_ip(text)",
		Pure:      true,
		Text:      "An IP address as a probe reads it: the int of a `__be32` for IPv4, and 16 bytes for IPv6.",
		Example:   `print(names.ip(names.parse_ip("127.0.0.1")), names.parse_ip("::1"))`,
	}, parseIP)
	module.Func(api.Doc{
		Signature: "mac(address)",
		Text:      "A hardware address as text, from its bytes.",
		Example:   `print(names.mac(b"\x02\x00\x00\x00\x00\x2a"))`,
	}, func(call *api.Call) (starlark.Value, error) {
		var address starlark.Bytes
		err := call.Unpack(&address)
		return starlark.String(net.HardwareAddr(address).String()), err
	})
	module.Func(api.Doc{
		Signature: "user(uid)",
		Text:      "A user's name in /etc/passwd, or None.",
		Example:   "print(names.user(0))",
	}, func(call *api.Call) (starlark.Value, error) {
		var uid uint32
		if err := call.Unpack(&uid); err != nil {
			return nil, err
		}
		account, err := user.LookupId(fmt.Sprint(uid))
		if errors.As(err, new(user.UnknownUserIdError)) {
			return starlark.None, nil
		} else if err != nil {
			return nil, err
		}
		return starlark.String(account.Username), nil
	})
}

func parseIP(call *api.Call) (starlark.Value, error) {
	var text string
	if err := call.Unpack(&text); err != nil {
		return nil, err
	}
	address, err := netip.ParseAddr(text)
	if err != nil {
		return nil, fmt.Errorf("%.80q is not an IP address", text)
	}
	if address.Is4() {
		return starlark.MakeUint(uint(binary.NativeEndian.Uint32(address.AsSlice()))), nil
	}
	return starlark.Bytes(address.AsSlice()), nil
}

func formatIP(call *api.Call) (starlark.Value, error) {
	var value starlark.Value
	if err := call.Unpack(&value); err != nil {
		return nil, err
	}
	var data []byte
	switch value := value.(type) {
	case starlark.Bytes:
		data = []byte(value)
	case starlark.Int:
		word, ok := value.Uint64()
		if !ok || word > math.MaxUint32 {
			return nil, fmt.Errorf("%s is not an unsigned 32-bit int; pass an IPv6 address as bytes", value)
		}
		data = binary.NativeEndian.AppendUint32(nil, uint32(word))
	default:
		return nil, fmt.Errorf("got %s, want bytes or an int", value.Type())
	}
	address, ok := netip.AddrFromSlice(data)
	if !ok {
		return nil, fmt.Errorf("got %d bytes, want 4 or 16", len(data))
	}
	return starlark.String(address.String()), nil
}
