#include "textflag.h"

#define SYS_wait4 260
#define SYS_exit 93

TEXT ·initMain(SB), NOSPLIT|NOFRAME, $0-0
	// The stack holds argc, argv[0] and argv[1]. The word that holds argc is reused for the status that wait4 writes.
	MOVD RSP, R19
	MOVD 16(R19), R1
	MOVD $0, R20
	MOVD $10, R2

parse:
	// R20 = the program's pid, parsed from the decimal digits of argv[1]
	MOVBU.P 1(R1), R0
	SUBS    $'0', R0
	BLT     reap
	MUL     R2, R20
	ADD     R0, R20
	B       parse

reap:
	// R0 = wait4(-1, &status, 0, nil)
	MOVD $-1, R0
	MOVD R19, R1
	MOVD $0, R2
	MOVD $0, R3
	MOVD $SYS_wait4, R8
	SVC
	MOVD R0, R1
	MOVD $1, R0
	CMP  $0, R1
	BLT  exit
	CMP  R20, R1
	BNE  reap

	// If the low seven bits of the status are not zero, they are a signal's number: exit with 128 plus that number.
	// Otherwise exit with the second byte of the status, which is the program's exit code.
	MOVBU 1(R19), R0
	MOVBU (R19), R1
	AND   $0x7f, R1
	CBZ   R1, exit
	ADD   $128, R1, R0

exit:
	MOVD $SYS_exit, R8
	SVC
	RET

TEXT ·initCode(SB), NOSPLIT, $0-8
	MOVD $·initMain(SB), R0
	MOVD R0, ret+0(FP)
	RET
