package plugin

import (
	"log/slog"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

const (
	defaultTimeout = 5 * time.Second
	// longestTimeout stands for never, and leaves room to add to it.
	longestTimeout = 100 * 365 * 24 * time.Hour
)

// Options configure a pool.
type Options struct {
	// Path is the executable, and is never looked up in $PATH. The file, and each
	// directory and symbolic link on the way to it, must belong to this user or to
	// root, and neither group nor others may write to the file or the directories.
	// A sticky directory such as /tmp may lie above the plugin's own.
	Path string

	// Params are the plugin's parameters by their full names, with values spelt as
	// in a config file: {"memfd.quota": "1GiB"}.
	Params map[string]string

	// SHA256 is the hash that the executable must have, in hexadecimal. It is
	// checked at every start. Empty accepts any.
	SHA256 string

	// Timeout is the deadline of the start and of each call. 0 means 5 s.
	Timeout time.Duration

	// Logger gets the plugin's output, and its starts and deaths. Each record has
	// the attributes "plugin", the path, and "pid". Nil discards them.
	Logger *slog.Logger

	// Size caps the pool, in bytes. 0 means no limit.
	Size int

	// Pool holds the choices that every component has.
	Pool base.Options
}

// Open starts a plugin and returns a pool of its memory. Every error about the
// plugin names the executable.
func Open(options Options) (mpool.Mpool, error) { return open(options) }
