package runtimes

var binary = &Runtime{
	Name:           "binary",
	Hints:          []string{".sh", ".bash"},
	Magic:          []string{"#!", "\x7fELF", "\xcf\xfa\xed\xfe"}, // a script, ELF and Mach-O
	Manifests:      []string{"build.sh"},
	MainFile:       "main",
	RequestsPerPod: 8,
}
