// Package tools embeds the scripts that `bpfsh tool` runs.
package tools

import "embed"

// Scripts holds NAME.star for each tool.
//
//go:embed *.star
var Scripts embed.FS

// A Subject is a heading in the list of tools.
type Subject struct {
	Title string
	Tools []string
}

// Subjects has each tool once, in the order of docs/tools.md.
var Subjects = []Subject{
	{"Processes and system calls", []string{
		"execsnoop", "killsnoop", "capable", "syscount", "strace",
	}},
	{"Functions", []string{
		"funccount", "funclatency",
	}},
	{"CPUs and waiting", []string{
		"profile", "offcputime", "runqlat", "cgroupstat",
	}},
	{"Memory", []string{
		"oomkill",
	}},
	{"Files and caches", []string{
		"opensnoop", "statsnoop", "vfsstat",
	}},
	{"Disks", []string{
		"biolatency", "biosnoop",
	}},
	{"Network", []string{
		"tcpconnect", "tcpaccept", "tcplife", "tcpretrans",
	}},
}
