package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/sm"
)

// The script of cobra before 1.9 expands what it offers, which is why go.mod asks for 1.9.
func TestBashCompletesASegmentsNameAsText(t *testing.T) {
	dir := t.TempDir()
	pool, err := sm.Open(sm.Options{Name: "a$(echo b)", Dir: dir, Size: 1 << 20})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	self, err := os.Executable()
	testenv.Must(t, err)
	// The function stands in for bash-completion's, which reads the line being typed.
	bash := exec.CommandContext(t.Context(), testenv.Program(t, "bash", "bash"), "-c", `
		_init_completion() { words=("$0" top "") cword=2 cur=; }
		source <("$0" completion bash)
		__start_mpoolctl
		printf %s "${COMPREPLY[@]}"`, self)
	bash.Env = append(os.Environ(), asProgram+"=1", "MPOOL_SM_DIR="+dir)
	if out, err := bash.Output(); err != nil || string(out) != `a\$\(echo\ b\)` {
		t.Errorf("bash offers %s (error: %v)", out, err)
	}
}
