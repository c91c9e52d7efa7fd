package providers

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

// dirVariable spares a test that runs itself again the build.
const dirVariable = "MCAPOOL_TEST_PLUGINS"

var pluginDir = os.Getenv(dirVariable)

func TestMain(m *testing.M) {
	if pluginDir != "" {
		os.Exit(m.Run())
	}
	var err error
	if pluginDir, err = os.MkdirTemp("", "plugins"); err != nil {
		log.Fatal(err)
	}
	_, memfdErr := testenv.BuildPlugin(pluginDir, "memfd")
	_, fileErr := testenv.BuildPlugin(pluginDir, "file")
	code := 1
	if err = errors.Join(memfdErr, fileErr, os.Setenv(dirVariable, pluginDir)); err == nil {
		code = m.Run()
	}
	if err := errors.Join(err, os.RemoveAll(pluginDir)); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

type params = map[string]string

func options(name string, p params) plugin.Options {
	return plugin.Options{Path: filepath.Join(pluginDir, "mpool-plugin-"+name), Params: p}
}

func open(t *testing.T, o plugin.Options) mpool.Mpool {
	t.Helper()
	pool, err := plugin.Open(o)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	return pool
}

// hold returns a buffer that lasts as long as the test.
func hold(t *testing.T, pool mpool.Mpool, size int) mpool.Buffer {
	t.Helper()
	b, err := pool.Alloc(size, 0)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Free(b)) })
	return b
}

// fill writes to buffers until the pool refuses one, frees them, and returns the refusal.
func fill(t *testing.T, pool mpool.Mpool, size, limit int) (total int, refusal error) {
	t.Helper()
	for ; total <= limit; total += size {
		b, err := pool.Alloc(size, 0)
		if err != nil {
			return total, err
		}
		clear(b.Bytes())
		defer func() { testenv.Must(t, pool.Free(b)) }()
	}
	return total, nil
}

// process returns the /proc directory of the one plugin that is running.
func process(t *testing.T) string {
	t.Helper()
	lists, err := filepath.Glob("/proc/self/task/*/children")
	testenv.Must(t, err)
	for _, list := range lists {
		text, _ := os.ReadFile(list) // a thread may have ended
		for pid := range strings.FieldsSeq(string(text)) {
			if exe, _ := os.Readlink("/proc/" + pid + "/exe"); filepath.Dir(exe) == pluginDir {
				return "/proc/" + pid
			}
		}
	}
	t.Fatal("no plugin is running")
	return ""
}

// regionFiles returns paths to the plugin's open files whose names have a prefix.
func regionFiles(t *testing.T, prefix string) []string {
	t.Helper()
	paths, err := filepath.Glob(process(t) + "/fd/*")
	testenv.Must(t, err)
	paths = slices.DeleteFunc(paths, func(path string) bool {
		name, _ := os.Readlink(path)
		return !strings.HasPrefix(name, prefix)
	})
	if len(paths) == 0 {
		t.Fatalf("the plugin has no file %s*", prefix)
	}
	return paths
}
