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
		"execsnoop", "threadsnoop", "killsnoop", "capable", "syscount", "strace", "errsnoop",
	}},
	{"Functions", []string{
		"funccount", "funclatency", "funcgraph",
	}},
	{"CPUs and waiting", []string{
		"profile", "offcputime", "wakeuptime", "runqlat", "runqslower", "runqlen", "lockstat",
		"hardirqs", "softirqs", "cgroupstat", "bpftop",
	}},
	{"Memory", []string{
		"memleak", "faults", "swapin", "oomkill",
	}},
	{"Files and caches", []string{
		"opensnoop", "statsnoop", "filetop", "fileslower", "fsdist", "vfsstat", "syncsnoop",
		"cachestat", "dcsnoop", "writeback",
	}},
	{"Disks", []string{
		"biolatency", "biosnoop", "bitesize", "biostacks",
	}},
	{"Network", []string{
		"tcpconnect", "tcpaccept", "tcplife", "tcptop", "tcprtt", "tcpretrans", "tcpdrop", "tcpsynbl",
		"gethostlatency",
	}},
}
