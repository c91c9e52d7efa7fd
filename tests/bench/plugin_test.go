package bench

import (
	"log"
	"os"
	"sync"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

var pluginDir string

// memfdPlugin builds the plugin for the first benchmark that wants it.
var memfdPlugin = sync.OnceValues(func() (_ string, err error) {
	if pluginDir, err = os.MkdirTemp("", "plugins"); err != nil {
		return "", err
	}
	return testenv.BuildPlugin(pluginDir, "memfd")
})

func TestMain(m *testing.M) {
	code := m.Run()
	if err := os.RemoveAll(pluginDir); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}
