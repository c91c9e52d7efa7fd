//go:build !race

package c

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

const include = "../../cmd/libmcapool"

var (
	calls = flag.Int("calls", 10000, "how many random calls each thread makes")
	seed  = flag.Int("seed", 1, "the seed of the random calls")
	forks = flag.Int("forks", 24, "how many children are forked under load")
)

// The subtests share one library, since a link takes seconds.
func TestTheLibrary(t *testing.T) {
	library := testenv.Library(t)
	const sanitize = "-fsanitize=address"
	for name, option := range map[string]string{
		"calls": sanitize, "arguments": sanitize, "random": sanitize, "threads": sanitize,
		"fork": "-O1", "fork_load": "-O1", // the sanitizer's own locks do not survive a fork while Go starts a thread
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := compile(t, library, "testdata/"+name+".c", option)
			for _, test := range strings.Fields(output(t, command(t, program))) {
				t.Run(test, func(t *testing.T) {
					cmd := command(t, program, test)
					cmd.Dir = t.TempDir()
					output(t, cmd)
					if left, err := os.ReadDir(cmd.Dir); err != nil || len(left) > 0 {
						t.Errorf("left behind: %v (error: %v)", left, err)
					}
				})
			}
		})
	}

	t.Run("inherits a pool from Go", func(t *testing.T) {
		pool, err := sm.Open(sm.Options{Backing: sm.Memfd})
		testenv.Must(t, err)
		requests, err := queue.OpenSender(pool, "requests", queue.Options{})
		testenv.Must(t, err)
		answers, err := queue.OpenReceiver(pool, "answers", queue.Options{})
		testenv.Must(t, err)
		b, err := requests.Alloc(t.Context(), len("ping\x00"))
		testenv.Must(t, err)
		copy(b.Bytes(), "ping\x00")
		testenv.Must(t, requests.TrySend(b, nil))
		cmd := command(t, compile(t, library, "testdata/inherit.c", sanitize))
		testenv.Must(t, sm.Export(pool, cmd))
		output(t, cmd)
		m, err := answers.TryReceive()
		testenv.Must(t, err)
		if got := string(m.Buffer.Bytes()); got != "pong\x00" {
			t.Errorf("the answer is %q", got)
		}
		testenv.Must(t, m.Ack())
		testenv.Must(t, pool.Finalize())
	})

	for compiler, standard := range map[string]string{"gcc": "-xc -std=c99", "g++": "-xc++ -std=c++98"} {
		t.Run("serves a strict "+compiler, func(t *testing.T) {
			program := filepath.Join(t.TempDir(), "program")
			cmd := command(t, testenv.Program(t, compiler, compiler), append(strings.Fields(standard), "-Wall", "-Wextra", "-pedantic", "-Werror",
				"-I", include, "-o", program, "-", "-xnone", library, "-Wl,-rpath,"+filepath.Dir(library))...)
			cmd.Stdin = strings.NewReader("#include <mcapool.h>\nint main(void) { return mcapool_free(NULL) != MCAPOOL_ERR_INVALID; }\n")
			output(t, cmd)
			output(t, command(t, program))
		})
	}

	t.Run("keeps TheReleasedABI", func(t *testing.T) { checkABI(t, library) })
}

func compile(t *testing.T, library, source, option string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	output(t, command(t, testenv.Program(t, "gcc", "gcc"), option, "-g1", "-pthread", "-Wall", "-Wextra", "-Werror",
		"-I", include, "-o", program, source, library, "-Wl,-rpath,"+filepath.Dir(library)))
	return program
}

// command returns one that is ended if it hangs.
func command(t *testing.T, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute+time.Duration(*calls)*time.Millisecond+time.Duration(*forks)*time.Second)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MPOOL") }),
		"GOGC=10", fmt.Sprint("CALLS=", *calls), fmt.Sprint("SEED=", *seed), fmt.Sprint("FORKS=", *forks))
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}
