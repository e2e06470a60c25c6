#include "textflag.h"

// func repeat(count uint64, trap, a1, a2, a3 uintptr) int64
TEXT ·repeat(SB), NOSPLIT|NOFRAME, $0-48
	MOVD count+0(FP), R9
	MOVD trap+8(FP), R8
	MOVD a1+16(FP), R10
	MOVD a2+24(FP), R1
	MOVD a3+32(FP), R2
	MOVD $ret+40(FP), R11
	JMP  bpfsh_bench_loop<>(SB)

// The loop has a symbol of its own, so that a uprobe 4 bytes into it fires once a call.
TEXT bpfsh_bench_loop<>(SB), NOSPLIT|NOFRAME, $0-0
	NOOP
again:
	MOVD R10, R0
	SVC
	SUB  $1, R9
	CBNZ R9, again
	MOVD R0, (R11)
	RET
