#include "textflag.h"

// func repeat(count uint64, trap, a1, a2, a3 uintptr) int64
TEXT ·repeat(SB), NOSPLIT|NOFRAME, $0-48
	MOVQ count+0(FP), BX
	MOVQ trap+8(FP), R12
	MOVQ a1+16(FP), DI
	MOVQ a2+24(FP), SI
	MOVQ a3+32(FP), DX
	LEAQ ret+40(FP), R13
	JMP  bpfsh_bench_loop<>(SB)

// The loop has a symbol of its own, so that a uprobe 4 bytes into it fires once a call.
TEXT bpfsh_bench_loop<>(SB), NOSPLIT|NOFRAME, $0-0
	LONG $0x00401f0f // a nop
again:
	MOVQ R12, AX
	SYSCALL
	DECQ BX
	JNZ  again
	MOVQ AX, (R13)
	RET
