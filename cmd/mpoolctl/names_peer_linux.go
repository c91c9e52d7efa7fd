package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

// nameChangeJSON is what --put and --delete print. Scripts read it, so fields are only ever added.
type nameChangeJSON struct {
	Name       string `json:"name"`
	NameBase64 string `json:"name_base64"`
	Action     string `json:"action"`
	Bytes      *int   `json:"bytes,omitempty"`
}

func (f *namesFlags) report(w io.Writer, action string, size *int) error {
	if f.json {
		return writeJSON(w, nameChangeJSON{f.name, toBase64(f.name), action, size})
	}
	line := action + " " + display.Line(f.name)
	if size != nil {
		line += ", " + roughly(int64(*size))
	}
	_, err := fmt.Fprintln(w, line)
	return err
}

func withStore(dir, segment string, access sm.Options, use func(mpool.Mpool, *store.Store) error) error {
	return asPeer(dir, segment, access, func(pool mpool.Mpool) error {
		s, err := store.Open(pool)
		if err != nil {
			return err
		}
		return use(pool, s)
	})
}

func (f *namesFlags) explainMissing(err error, segment string) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("segment %q has no buffer named %q: mpoolctl names lists them", segment, f.name)
	}
	return err
}

func (f *namesFlags) get(w io.Writer, dir, segment string) error {
	signal.Ignore(syscall.SIGPIPE) // a reader that stops early must not leave a dead peer
	return withStore(dir, segment, anyAccess, func(pool mpool.Mpool, s *store.Store) error {
		b, _, err := s.Get(f.name)
		if err != nil {
			return f.explainMissing(err, segment)
		}
		_, err = w.Write(b.Bytes())
		return errors.Join(err, pool.Free(b))
	})
}

func (f *namesFlags) delete(w io.Writer, dir, segment string) error {
	err := withStore(dir, segment, anyAccess, func(_ mpool.Mpool, s *store.Store) error {
		return f.explainMissing(s.Delete(f.name), segment)
	})
	if err != nil {
		return err
	}
	return f.report(w, "deleted", nil)
}

func (f *namesFlags) put(w io.Writer, dir, segment string) error {
	// Like any peer that stores data, this one refuses files that let in more users than its configuration does.
	values, err := f.resolve(config.Param{Name: "sm.mode", Type: config.FileMode, Default: "0"}, config.Param{Name: "sm.group", Type: config.String})
	if err != nil {
		return err
	}
	input := os.Stdin
	if f.file != "-" {
		if input, err = os.Open(f.file); err != nil {
			return err
		}
		defer input.Close() //nolint:errcheck // it was only read
	}
	var size int
	access := sm.Options{Mode: values.FileMode("sm.mode"), Group: values.String("sm.group")}
	err = withStore(dir, segment, access, func(pool mpool.Mpool, s *store.Store) error {
		b, err := readBuffer(pool, input)
		if size = len(b.Bytes()); err == nil {
			err = s.Put(f.name, b, []byte(f.header))
		}
		return errors.Join(err, pool.Free(b))
	})
	if err != nil {
		return err
	}
	return f.report(w, "stored", &size)
}

// readBuffer reads the rest of a file into a buffer, which the caller frees even after an error.
func readBuffer(pool mpool.Mpool, file *os.File) (b mpool.Buffer, err error) {
	r, size, err := measure(pool, file)
	if err != nil {
		return b, err
	}
	if b, err = pool.Alloc(size, 0); err != nil {
		return b, err
	}
	n, err := io.ReadFull(r, b.Bytes())
	if err == nil {
		var more int
		more, err = r.Read(make([]byte, 1))
		n += more
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return b, err
	case n != size:
		return b, fmt.Errorf("%s changed its size while it was read: store it once it is complete", file.Name())
	}
	return b, nil
}

// measure returns the rest of a file with its size. For a pipe that means reading it all, as it does
// for a small file, which may be one in /proc or /sys that misstates its size.
func measure(pool mpool.Mpool, file *os.File) (io.Reader, int, error) {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 1<<20 {
		at, err := file.Seek(0, io.SeekCurrent)
		return file, int(max(info.Size()-at, 0)), err
	}
	stats, err := mpool.StatsOf(pool)
	if err != nil {
		return nil, 0, err
	}
	content, err := io.ReadAll(io.LimitReader(file, stats.CapacityBytes+1))
	if int64(len(content)) > stats.CapacityBytes {
		err = fmt.Errorf("%w: %s has more than the pool's %s: use a pool with a larger sm.size", mpool.ErrTooLarge, file.Name(), roughly(stats.CapacityBytes))
	}
	return bytes.NewReader(content), len(content), err
}
