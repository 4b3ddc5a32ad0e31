#include "textflag.h"

#define SYS_wait4 61
#define SYS_exit 60

TEXT ·initMain(SB), NOSPLIT|NOFRAME, $0-0
	// The stack holds argc, argv[0] and argv[1]. The word that holds argc is reused for the status that wait4 writes.
	MOVQ SP, BX
	MOVQ 16(BX), SI
	XORQ R12, R12

parse:
	// R12 = the program's pid, parsed from the decimal digits of argv[1]
	MOVBQZX (SI), AX
	SUBQ    $'0', AX
	JLT     reap
	IMULQ   $10, R12
	ADDQ    AX, R12
	INCQ    SI
	JMP     parse

reap:
	// AX = wait4(-1, &status, 0, nil)
	MOVQ $-1, DI
	MOVQ BX, SI
	XORQ DX, DX
	XORQ R10, R10
	MOVQ $SYS_wait4, AX
	SYSCALL
	MOVQ $1, DI
	CMPQ AX, $0
	JLT  exit
	CMPQ AX, R12
	JNE  reap

	// If the low seven bits of the status are not zero, they are a signal's number: exit with 128 plus that number.
	// Otherwise exit with the second byte of the status, which is the program's exit code.
	MOVBQZX 1(BX), DI
	MOVBQZX (BX), AX
	ANDQ    $0x7f, AX
	JEQ     exit
	LEAQ    128(AX), DI

exit:
	MOVQ $SYS_exit, AX
	SYSCALL
	RET

TEXT ·initCode(SB), NOSPLIT, $0-8
	LEAQ ·initMain(SB), AX
	MOVQ AX, ret+0(FP)
	RET
